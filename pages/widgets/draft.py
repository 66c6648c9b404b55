"""A long form's changed controls, kept in the address so that a reload brings them back."""

import json
from collections.abc import Iterator
from contextlib import contextmanager

import streamlit as st

from pages.widgets import address

_PARAMETER = "form"
_UNUSABLE = "The form's settings in the address cannot be used, so it starts from the defaults."


@contextmanager
def kept_in_address(prefix: str) -> Iterator[None]:
    """Around the controls whose keys begin with `prefix`. The address only starts those that have no value yet."""
    state, known = st.session_state, set(st.session_state)
    try:
        for name, value in dict(json.loads(st.query_params.get(_PARAMETER, "{}"))).items():
            state.setdefault(f"{prefix}{name}", value)
    except (ValueError, TypeError, RecursionError):
        address.refuse(_PARAMETER, _UNUSABLE)
    started = set(state)
    restored, defaults = started - known, state.setdefault("defaults of controls", {})
    try:
        yield
    except TypeError:
        if not restored:
            raise
        # An address that was edited by hand may hold a value that its control cannot take.
        for key in restored:
            del state[key]
        address.refuse(_PARAMETER, _UNUSABLE)
        address.put(_PARAMETER, None)
        st.rerun()
    finally:
        own = {str(key): state[key] for key in state if str(key).startswith(prefix)}
        defaults.update({key: value for key, value in own.items() if key not in started})
        changed = {key.removeprefix(prefix): own[key] for key in own if (key, own[key]) not in defaults.items()}
        address.put(_PARAMETER, json.dumps(changed, separators=(",", ":"), sort_keys=True) if changed else None)
