"""The Fine-Gray model is checked as the Cox model is."""

from engine.present.diagnostics.cox import sections

__all__ = ["sections"]
