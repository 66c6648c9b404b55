"""Loading what the pages need while the user is still opening the browser."""

import threading
from importlib import import_module

from engine.jobs.process import keep_spare
from engine.models.registry import FAMILIES
from pages.shared.navigation import PAGES

# Sessions wait for this: libraries with circular imports can be seen half loaded by a second thread.
pages_loaded = threading.Event()


def warm_up() -> None:
    try:
        for page in PAGES:
            import_module(f"pages.{page.module}")
    finally:
        pages_loaded.set()
    for family in FAMILIES.values():
        family.load()
    keep_spare()
