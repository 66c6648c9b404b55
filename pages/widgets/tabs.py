"""Tabs whose choice is kept in the address."""

from collections.abc import Mapping
from typing import Any

import streamlit as st

from pages.widgets import address


def address_tabs(titles: Mapping[str, str], name: str = "part") -> dict[str, Any]:
    """A tab for each of `titles`, by its id. Fill only the one that is `.open`, so that the others cost nothing."""
    ids, key = {title: id for id, title in titles.items()}, f"address.{name}.tabs"
    st.session_state[key] = titles.get(st.query_params.get(name, ""), next(iter(ids)))
    tabs = st.tabs(list(ids), key=key, on_change=lambda: address.put(name, ids[st.session_state[key]]))
    return dict(zip(titles, tabs, strict=True))
