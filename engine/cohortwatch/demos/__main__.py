"""`python -m cohortwatch.demos NAME...` fits those demos into the store; with no name it remakes data/demo_store."""

import sys
from tempfile import TemporaryDirectory

from cohortwatch.demos import breast, colon, pbc, prostate, simulated, trials
from cohortwatch.demos.bundle import ship
from cohortwatch.errors import listing
from cohortwatch.store.database import Store

# Each reads or simulates its data, and fits its models. The last is the one that a first start opens on.
DEMOS = {
    "colon": colon.install,
    "breast": breast.install,
    "trials": trials.install,
    "hcg": simulated.install_hcg,
    "screening": simulated.install_screening,
    "pbc": pbc.install,
    "prostate": prostate.install,
}

if __name__ == "__main__":
    if unknown := [name for name in sys.argv[1:] if name not in DEMOS]:
        sys.exit(f"There is no demo {listing(unknown)}. Choose among {listing(DEMOS, len(DEMOS))}.")
    for name in sys.argv[1:]:
        DEMOS[name](Store())
    if not sys.argv[1:]:
        with TemporaryDirectory() as home:
            for install in DEMOS.values():
                install(Store(home))
            ship(Store(home))
