"""Choices kept in the address, so that copying it brings the same view back. Only ids and settings go there."""

from collections.abc import Callable, Mapping
from typing import Any, TypeVar
from urllib.parse import urlencode

import streamlit as st

from pages.widgets.text import plain

Number = TypeVar("Number", int, float)

# These follow the user from page to page.
CARRIED = ("cohort", "snapshot", "question", "run", "patient")
# A page's own settings, such as a horizon, are dropped when one of these changes.
_SUBJECTS = ("cohort", "question", "run")


def carry_over(page: str) -> None:
    """Streamlit empties the address when the page changes; put the selection back."""
    if st.session_state.get("page") != page:
        if not st.query_params:
            st.query_params.update(st.session_state.get("carried", {}))
        st.session_state["carried"] = carried()
    st.session_state["page"] = page


def put(name: str, value: object) -> None:
    """Set one parameter as the user's choice; None removes it."""
    chosen = st.session_state.setdefault("carried", {})
    if value is None:
        st.query_params.pop(name, None)
        chosen.pop(name, None)
        return
    _show(name, value)
    if name in CARRIED:
        chosen[name] = str(value)


def _show(name: str, value: object) -> None:
    if st.query_params.get(name) != str(value):
        st.query_params[name] = str(value)


def carried() -> dict[str, str]:
    return {name: st.query_params[name] for name in CARRIED if name in st.query_params}


def link(page: str, **parameters: str) -> str:
    """A relative address that keeps the present selection."""
    return f"/{page}?{urlencode(carried() | parameters)}"


def choose(
    label: str,
    name: str,
    options: Mapping[str, str],
    default: str | None = None,
    resets: tuple[str, ...] = (),
    radio: bool = False,
    **settings: Any,
) -> str:
    """A choice among `options` (id to plain text). Changing it takes the parameters `resets` out of the address."""
    value = st.query_params.get(name)
    if value not in options:
        value = default if default in options else next(iter(options))
    if radio:
        widget: Callable[..., Any] = st.radio
        settings |= {"horizontal": True, "format_func": lambda id: plain(options[id])}
    else:
        widget, settings = st.selectbox, settings | {"format_func": options.__getitem__}
    _bound(widget, label, name, value, str, resets, options=list(options), **settings)
    return str(value)


def choose_many(label: str, name: str, options: Mapping[str, str], default: list[str], **settings: Any) -> list[str]:
    """Several of `options`, whose ids have no commas."""
    given = st.query_params.get(name)
    value = [id for id in (default if given is None else dict.fromkeys(given.split(","))) if id in options]
    _bound(st.multiselect, label, name, value, ",".join, options=list(options), format_func=options.get, **settings)
    return value


def slide(label: str, name: str, low: Number, high: Number, default: Number, step: Number, **settings: Any) -> Number:
    try:
        value = type(default)(st.query_params.get(name, default))
    except ValueError:
        value = default
    value = value if low <= value <= high else default
    _bound(st.slider, label, name, value, str, min_value=low, max_value=high, step=step, **settings)
    return value


def _bound(
    widget: Callable[..., Any],
    label: str,
    name: str,
    value: Any,
    to_text: Callable[[Any], str],
    resets: tuple[str, ...] = (),
    **settings: Any,
) -> None:
    key = f"address.{name}"

    def changed() -> None:
        of_the_page = set(st.query_params) - {*CARRIED, "show"} if name in _SUBJECTS else set()
        for other in {*resets, *of_the_page}:
            put(other, None)
        put(name, to_text(st.session_state[key]))

    st.session_state[key] = value
    if name in CARRIED:
        # A default is not carried: the Calculator's Cox model must not replace the approved one on the Patient page.
        _show(name, value)
    widget(plain(label), key=key, on_change=changed, **settings)


def tabs(titles: Mapping[str, str], name: str = "part") -> dict[str, Any]:
    """A tab for each of `titles`, by its id. Fill only the one that is `.open`, so that the others cost nothing."""
    ids, key = {title: id for id, title in titles.items()}, f"address.{name}.tabs"
    st.session_state[key] = titles.get(st.query_params.get(name, ""), next(iter(ids)))
    shown = st.tabs(list(ids), key=key, on_change=lambda: put(name, ids[st.session_state[key]]))
    return dict(zip(titles, shown, strict=True))
