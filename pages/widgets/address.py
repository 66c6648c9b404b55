"""Choices kept in the address, so that copying it brings the same view back. Only ids and settings go there."""

from collections.abc import Callable, Mapping
from typing import Any, TypeVar
from urllib.parse import urlencode

import streamlit as st
from streamlit.runtime.scriptrunner import get_script_run_ctx

from pages.widgets.text import plain

Number = TypeVar("Number", int, float)

# These follow the user from page to page.
CARRIED = ("cohort", "question", "patient")
# These follow only where the subject is research. A clinic's page opens on the current data and the approved model.
RESEARCH = ("snapshot", "run", "job")
# A page's own settings, such as a horizon, are dropped when one of these changes.
_SUBJECTS = ("cohort", "question", "run")
# In the session, for the open page: the values that each parameter has had, and what takes each control's choice.
_PAST, _TAKERS = "past of the address", "takers of choices"
# In the session: the parameters that it began with and that no control has yet accepted; and why some were not.
_BROUGHT, _REFUSALS = "brought in the address", "refusals of the address"


def carry_over(page: str, follows: tuple[str, ...]) -> None:
    """Streamlit empties the address when the page changes; put back the choices that this page `follows`."""
    st.session_state["follows"] = follows
    st.session_state.setdefault(_BROUGHT, st.query_params.to_dict())
    _catch_up(page)
    if st.session_state.get("page") != page:
        if not st.query_params:
            st.query_params.update({name: value for name, value in chosen_so_far().items() if name in follows})
        if st.query_params.get("cohort", chosen_so_far().get("cohort")) != chosen_so_far().get("cohort") and follows:
            chosen_so_far().clear()
        chosen_so_far().update({name: st.query_params[name] for name in follows if name in st.query_params})
    st.session_state["page"] = page


def _catch_up(page: str) -> None:
    """A request bears the address that the browser had, which on a busy computer may be from before the last choice.
    And a request that follows close upon another stops that one's callbacks, which Streamlit does not call again."""
    context = get_script_run_ctx()
    went_back = context is not None and context.is_history_navigation
    if went_back or st.session_state.get("page") != page or not st.query_params:
        st.session_state[_PAST], st.session_state[_TAKERS] = {}, {}
    for name, (*earlier, latest) in list(st.session_state[_PAST].items()):
        if st.query_params.get(name) in earlier:
            _show(name, latest)
    for take in list(st.session_state[_TAKERS].values()):
        take()


def chosen_so_far() -> dict[str, str]:
    """What the user has chosen on any page, as against what a page showed by default."""
    return st.session_state.setdefault("carried", {})


def put(name: str, value: object) -> None:
    """Set one parameter as the user's choice; None removes it."""
    follows = st.session_state["follows"]
    _show(name, value)
    if value is None and follows:
        chosen_so_far().pop(name, None)
    elif name in follows:
        chosen_so_far()[name] = str(value)


def _show(name: str, value: object) -> None:
    had, text = st.query_params.get(name), None if value is None else str(value)
    past = st.session_state.setdefault(_PAST, {})
    if had != text or name in past:
        past[name] = [*dict.fromkeys(one for one in (*past.get(name, ()), had) if one != text), text]
    if text is None:
        st.query_params.pop(name, None)
    elif had != text:
        st.query_params[name] = text


def refuse(name: str, reason: str) -> None:
    """Have the page say that it does not show what the parameter asks for."""
    st.session_state.setdefault(_REFUSALS, {})[name] = reason


def refuse_unless(usable: bool, name: str, reason: str) -> None:
    """Only for a value that came from outside. One that the user's later choices have outdated goes without a word."""
    brought = st.session_state.get(_BROUGHT, {})
    if usable or not brought.get(name) or brought[name] != st.query_params.get(name):
        brought.pop(name, None)
    else:
        refuse(name, reason)


def show_refusals() -> None:
    """Once the page is drawn, and at its top, since the control may be out of sight."""
    for reason in st.session_state.pop(_REFUSALS, {}).values():
        st.warning(plain(reason), icon=":material/link_off:")


def link(page: str, **parameters: str) -> str:
    """A relative address that keeps the cohort and the question and, unless it leads to the clinic, the data."""
    names = ("cohort", "question") if "patient" in parameters else ("cohort", "question", "snapshot")
    return (
        f"/{page}?{urlencode({name: st.query_params[name] for name in names if name in st.query_params} | parameters)}"
    )


def go(page: str, parameters: Mapping[str, str]) -> None:
    """Open a page in this session, with these parameters as the user's choices."""
    st.session_state["page"] = None
    st.switch_page(st.session_state["pages"][page], query_params=dict(parameters))


def distinct(options: Mapping[str, str]) -> dict[str, str]:
    """A menu sends back its label, so no two may read the same."""
    labels: dict[str, str] = {}
    for id, title in options.items():
        label, number = title, 1
        while label in labels:
            label = f"{title} ({(number := number + 1)})"
        labels[label] = id
    return {id: label for label, id in labels.items()}


def choose(
    label: str,
    name: str,
    options: Mapping[str, str],
    default: str | None = None,
    resets: tuple[str, ...] = (),
    radio: bool = False,
    to_id: Callable[[Any], str] = str,
    **settings: Any,
) -> str:
    """A choice among `options` (id to plain text). Changing it takes the parameters `resets` out of the address."""
    value, options = st.query_params.get(name), distinct(options)
    if not (offered := value in options):
        value = default if default in options else next(iter(options))
    instead = options[str(value)]
    refuse_unless(
        offered, name, f"The address asks for a choice of “{label}” that is not on offer, so it is “{instead}”."
    )
    if radio:
        widget: Callable[..., Any] = st.radio
        settings |= {"horizontal": True, "format_func": lambda id: plain(options[id])}
    else:
        widget, settings = st.selectbox, settings | {"format_func": lambda id: options.get(id, id)}
    _bound(widget, label, name, value, to_id, resets, options, options=list(options), **settings)
    return str(value)


def choose_many(label: str, name: str, options: Mapping[str, str], default: list[str], **settings: Any) -> list[str]:
    """Several of `options`, whose ids have no commas."""
    given, options = st.query_params.get(name), distinct(options)
    value = [id for id in (default if given is None else dict.fromkeys(given.split(","))) if id in options]
    value = value[: settings.get("max_selections")]
    whole = set((given or "").split(",")) == set(value)
    refuse_unless(whole, name, f"Some of what the address asks for under “{label}” cannot be chosen, and is left out.")
    _bound(
        st.multiselect,
        label,
        name,
        value,
        ",".join,
        (),
        options,
        options=list(options),
        format_func=options.get,
        **settings,
    )
    return value


def slide(label: str, name: str, low: Number, high: Number, default: Number, step: Number, **settings: Any) -> Number:
    value: Number | None
    try:
        value = type(default)(st.query_params.get(name, default))
    except ValueError:
        value = None
    if name in st.query_params and (value is None or not low <= value <= high):
        number = "a whole number" if isinstance(default, int) else "a number"
        wanted = f"{number} from {low:g} to {high:g}"
        refuse(name, f"In the address, “{label}” is not {wanted}, so the default of {default:g} is used.")
    value = value if value is not None and low <= value <= high else default
    _bound(st.slider, label, name, value, str, min_value=low, max_value=high, step=step, **settings)
    return value


def _bound(
    widget: Callable[..., Any],
    label: str,
    name: str,
    value: Any,
    to_text: Callable[[Any], str],
    resets: tuple[str, ...] = (),
    titles: Mapping[str, str] | None = None,
    **settings: Any,
) -> Any:
    """The address rules. When it, or a label, changes under a control, a new control takes that one's place: the
    browser may yet send back the old one's label, which would read as a choice that the user never made."""
    memory, labels = f"drawn.{name}", hash(tuple((titles or {}).items()))
    edition, *drawn = st.session_state.get(memory, (0, value, labels))
    edition += drawn != [value, labels]
    key = f"address.{name}" + (f".{edition}" if edition else "")

    def changed() -> None:
        current, known, _ = st.session_state[memory]
        if current != edition or (choice := st.session_state.get(key)) in (None, known):
            return
        of_the_page = set(st.query_params) - {*CARRIED, "snapshot", "run", "show"} if name in _SUBJECTS else set()
        for other in {*resets, *of_the_page}:
            put(other, None)
        put(name, to_text(choice))
        st.session_state[memory] = edition, choice, labels

    st.session_state[key] = value
    st.session_state[memory] = edition, value, labels
    st.session_state.setdefault(_TAKERS, {})[name] = changed
    if name in st.session_state["follows"]:
        # A default is in the address, so that a copy of it shows the same, but does not follow to the next page.
        _show(name, value)
    return widget(plain(label), key=key, on_change=changed, **settings)


def tabs(titles: Mapping[str, str], name: str = "part") -> dict[str, Any]:
    """A tab for each of `titles`, by its id. Fill only the one that is `.open`, so that the others cost nothing."""
    ids = {title: id for id, title in titles.items()}
    title = titles.get(st.query_params.get(name, ""), next(iter(ids)))
    # New tabs that are drawn where others were start with those ones' titles in the browser, which may then open one
    # that the server has left empty. So each set of titles has a place of its own.
    places = st.session_state.setdefault("places of tabs", {})
    with st.container():
        for _ in range(places.setdefault(tuple(ids), len(places))):
            st.empty()
        shown = _bound(lambda _, **given: st.tabs(list(ids), **given), "", name, title, ids.__getitem__, (), titles)
    return dict(zip(titles, shown, strict=True))
