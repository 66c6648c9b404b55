"""Cohortwatch from Python. The names are those of `engine.api`, loaded on first use so that commands start fast."""

import sys
from importlib import import_module
from pathlib import Path
from typing import Any

_here = Path(__file__).resolve().parent
# A wheel holds the app inside this package; an editable install leaves it at the top of the checkout.
sys.path.insert(0, str(_here if (_here / "engine").is_dir() else _here.parents[1]))


def main() -> None:
    import_module("engine.cli").main()


def __getattr__(name: str) -> Any:
    return getattr(import_module("engine.api"), name)


def __dir__() -> list[str]:
    return import_module("engine.api").__all__
