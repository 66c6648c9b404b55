"""The Fine-Gray model is checked as the Cox model is."""

from cohortwatch.present.diagnostics.cox import sections

__all__ = ["sections"]
