"""The demos as shipped: their store's tables in data/demo_store, so that a first start waits for no fit."""

from cohortwatch.paths import ROOT
from cohortwatch.store.database import Store
from cohortwatch.store.tables import export_tables, import_tables, is_new

FOLDER = ROOT / "data" / "demo_store"


def install_on_first_start(store: Store) -> None:
    if is_new(store):
        import_tables(store, FOLDER)


def ship(store: Store) -> None:
    export_tables(store, FOLDER)
