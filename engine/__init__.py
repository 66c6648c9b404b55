"""Everything in Cohortwatch except the pages. docs/architecture.md describes the layers."""

from pathlib import Path

__version__ = "0.1.0"

ROOT = Path(__file__).resolve().parents[1]
