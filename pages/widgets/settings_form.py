"""Controls for the fields of a specification, so that an option added there appears on the page."""

import json
import tomllib
from collections.abc import Collection, Mapping
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

import streamlit as st
from pydantic import TypeAdapter, ValidationError
from pydantic.fields import FieldInfo

from cohortwatch.base import Frozen
from cohortwatch.errors import DataError, SpecError, listing
from cohortwatch.words import setting_words
from pages.widgets.text import control_name, message, plain
from pages.widgets.typed import NumberBoxes, refuse_unclear_commas


def settings_form(
    kind: type[Frozen], start: Mapping[str, Any], key: str, skip: Collection[str] = (), abreast: int = 3
) -> dict[str, Any]:
    """The values of a control for each field of `kind` that leaves a choice, starting from `start` or its default."""
    fields = {name: field for name, field in kind.model_fields.items() if name not in skip and _has_choice(field)}
    values: dict[str, Any] = {}
    refused = []
    for position, (name, field) in enumerate(fields.items()):
        if position % abreast == 0:
            columns = st.columns(abreast)
        with columns[position % abreast]:
            value = start.get(name, field.get_default(call_default_factory=True))
            values[name] = _control(name, field, value, f"{key}.{name}.{value}")
            if problem := _problem(name, field, values[name]):
                st.error(plain(problem))
                refused.append(_label(name, field))
    if refused:
        raise SpecError(f"Correct {listing(refused)} to go on.")
    return {name: value for name, value in values.items() if value is not None}


def _core(annotation: Any) -> tuple[Any, bool]:
    """A type without its constraints and its `| None`, and whether it had the latter."""
    if get_origin(annotation) is Annotated:
        return _core(get_args(annotation)[0])
    if get_origin(annotation) in (Union, UnionType) and NoneType in (members := get_args(annotation)):
        return _core(members[0])[0] if len(members) == 2 else annotation, True
    return annotation, False


def _has_choice(field: FieldInfo) -> bool:
    kind, optional = _core(field.annotation)
    return optional or get_origin(kind) is not Literal or len(get_args(kind)) > 1


def _label(name: str, field: FieldInfo) -> str:
    return field.title or control_name(name)


def _problem(name: str, field: FieldInfo, value: Any) -> str:
    """Why a value is impossible whatever the other settings are, if it is."""
    if value is None:
        return ""
    constrained: Any = Annotated[field.annotation, field]
    try:
        value = TypeAdapter(constrained).validate_python(value)
    except ValidationError as error:
        return error.errors()[0]["msg"].removeprefix("Value error, ").replace("Input should", "This must") + "."
    # Stored analyses may hold a negative landmark, so the field itself cannot forbid one.
    return "A time since entry cannot be negative." if name == "as_of" and min(value, default=0) < 0 else ""


def _control(name: str, field: FieldInfo, value: Any, key: str) -> Any:
    label = plain(_label(name, field))
    common: dict[str, Any] = {"key": key, "help": field.description and message(field.description)}
    kind, optional = _core(field.annotation)
    item = _core(get_args(kind)[0])[0] if get_origin(kind) is tuple else None
    if get_origin(kind) is Literal:
        options = [None] * optional + list(get_args(kind))
        return st.selectbox(label, options, options.index(value), setting_words, **common)
    if get_origin(item) is Literal:
        return st.multiselect(label, get_args(item), value, **common)
    if kind is bool:
        return st.checkbox(label, value, **common)
    if kind is int:
        return st.number_input(label, value=None if value is None else int(value), step=1, **common)
    if kind is float:
        numbers = NumberBoxes(key)
        number = numbers.ask(st.container(), _label(name, field), "typed", value, help=common["help"])
        numbers.check()
        return number
    if kind is str:
        return st.text_input(label, value or "", **common) or (None if optional else "")
    text = st.text_input(
        label, inline_toml(TypeAdapter(Any).dump_python(value, mode="json"))[1:-1] if value else "", **common
    )
    if item in (int, float):
        try:
            refuse_unclear_commas(text)
        except DataError as error:
            raise SpecError(f"{_label(name, field)}: {error}") from None
    opening, closing = "[]" if item else "{}"
    whole = text if text.lstrip().startswith(opening) else f"{opening}{text}{closing}"
    try:
        return tomllib.loads(f"value = {whole}")["value"] if text.strip() else None
    except (tomllib.TOMLDecodeError, RecursionError):
        first, second = ('"some text"', '"more"') if get_args(kind)[-1:] == (str,) else (0.5, 2)
        pairs = f'name = {first}, "name with spaces" = {second}'
        example = "1, 2.5, 5" if item is float else '"first", "second"' if item else pairs
        raise SpecError(f"Cannot read the setting '{field.title or name}'. Write it like: {example}") from None


def inline_toml(value: Any) -> str:
    """On one line, which tomli-w does not write."""
    if isinstance(value, dict):
        pairs = (f"{inline_toml(name)} = {inline_toml(one)}" for name, one in value.items() if one is not None)
        return f"{{{', '.join(pairs)}}}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(inline_toml, value))}]"
    return repr(value).removesuffix(".0") if isinstance(value, float) else json.dumps(value, ensure_ascii=False)
