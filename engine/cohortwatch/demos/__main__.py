"""`python -m cohortwatch.demos NAME...` fits those demos into the store; with no name it remakes data/demo_store."""

import sys
from tempfile import TemporaryDirectory

from cohortwatch.demos.bundle import DEMOS, install, ship
from cohortwatch.store.database import Store

if __name__ == "__main__":
    for name in sys.argv[1:]:
        install(Store(), name)
    if not sys.argv[1:]:
        with TemporaryDirectory() as home:
            for name in DEMOS:
                install(Store(home), name)
            ship(Store(home))
