"""The demos as shipped: their store's tables in data/demo_store, so that a first start waits for no fit."""

from importlib import import_module

from cohortwatch.paths import ROOT
from cohortwatch.store.database import Store
from cohortwatch.store.tables import export_tables, import_tables, is_new

FOLDER = ROOT / "data" / "demo_store"

# Each is a module of this package. The last is the one that a first start opens on.
DEMOS = ("colon", "breast", "trials", "hcg", "screening", "pbc", "prostate")


def install(store: Store, name: str) -> None:
    """Make a demo afresh: read or simulate its data, and fit its models."""
    import_module(f"cohortwatch.demos.{name}").install(store)


def install_on_first_start(store: Store) -> None:
    if is_new(store):
        import_tables(store, FOLDER)


def ship(store: Store) -> None:
    export_tables(store, FOLDER)
