"""Where the files that ship with Cohortwatch are."""

from pathlib import Path

_PACKAGE = Path(__file__).resolve().parent

# The folder of app.py, pages/ and data/: inside the package in a wheel, and the top of a checkout otherwise.
ROOT = _PACKAGE / "_app" if (_PACKAGE / "_app").is_dir() else _PACKAGE.parents[1]
