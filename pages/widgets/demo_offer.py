"""A way out of an empty page: a demo cohort on which that page has something to show."""

import streamlit as st

from cohortwatch.store.snapshots import list_snapshots
from pages.widgets import address
from pages.widgets.text import plain
from pages.widgets.view import View


def offer_demo(view: View, cohort: str, question: str) -> None:
    """A button that opens the demo, if the store has it and it is not open already."""

    def select() -> None:
        for name, value in (dict.fromkeys(address.CARRIED) | {"cohort": cohort, "question": question}).items():
            address.put(name, value)

    if (found := list_snapshots(view.store, cohort)) and (view.snapshot.cohort, view.question_name) != (
        cohort,
        question,
    ):
        st.button(plain(f"See it on: {found[-1].about.title}"), on_click=select)
