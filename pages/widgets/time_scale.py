"""The menu of the time scale, for a question and for a model."""

from streamlit.delta_generator import DeltaGenerator

from cohortwatch.cohort.records import Metadata


def origin_menu(place: DeltaGenerator, offered: list[str], start: str, about: Metadata, key: str) -> str:
    """The `origin`; empty for the time since entry. There is no menu if there is nothing to choose."""
    options = list(dict.fromkeys(["", *offered, start]))
    if len(options) == 1:
        return ""
    return place.selectbox(
        "Time scale",
        options,
        options.index(start),
        format_func=lambda name: f"{about.name(name)} + time since entry" if name else "Time since entry",
        key=key,
        help="Choose age where the risk depends more on how old people are than on how long they have been followed. "
        "Each person then counts only from entry. Dates and horizons are not affected.",
    )
