"""Loading what the pages need while the user is still opening the browser."""

from engine.store.database import Store


def warm_up(store: Store) -> None:
    pass
