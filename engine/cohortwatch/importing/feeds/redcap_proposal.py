"""A first mapping and question for a REDCap project, from its data dictionary and records."""

import html
import re
from dataclasses import replace
from typing import Any

from cohortwatch.base import checked
from cohortwatch.cohort.mapping import REDCAP, ColumnMapping, Connections
from cohortwatch.errors import DataError, SpecError
from cohortwatch.importing.feeds.feed import Feed
from cohortwatch.importing.first_question import propose_question
from cohortwatch.importing.load import read_files
from cohortwatch.importing.proposal import hinted, propose, propose_files
from cohortwatch.importing.sheets import Sheet

_CHOICES = ("radio", "dropdown")
_NO_DATA = ("notes", "file", "descriptive")
_LONGEST_LABEL = 60


def propose_for_redcap(connections: Connections) -> tuple[dict[str, Any], str]:
    """The keys of a `[cohort]` table, and why the records cannot be read by them yet, if they cannot."""
    feed = Feed(tables={}, **dict(connections))
    project = feed.project()
    dictionary, records = feed.in_time("REDCap", lambda: (project.dictionary(), project.records(labels=True)))
    if not all("field_name" in field for field in dictionary):
        raise DataError("REDCap's reply is not a data dictionary. Check the address.")
    keys = mapping_keys({field["field_name"]: field for field in dictionary}, records)
    obstacle = ""
    try:
        mapping = checked(ColumnMapping, keys, "The proposed mapping")
        question = propose_question(read_files(mapping, sheets=[records]).records, mapping)
        keys |= question.model_dump(mode="json", exclude_defaults=True)
    except (DataError, SpecError) as error:
        obstacle = str(error)
    tables = {role: REDCAP for role in ("subjects", "visits", "biopsies") if role in keys}
    return connections.model_dump(exclude_defaults=True) | keys | tables, obstacle


def mapping_keys(fields: dict[str, dict[str, Any]], records: Sheet) -> dict[str, Any]:
    """The dictionary says which field is the id, which identify a person or hold prose, and what each is called."""
    id = next(iter(fields))

    def field_of(column: str) -> dict[str, Any]:
        # A checkbox has a column for each choice, named field___choice.
        return fields.get(column.partition("___")[0], {})

    def is_offered(column: str) -> bool:
        field = field_of(column)
        is_date = str(field.get("text_validation_type_or_show_slider_number")).startswith("date")
        # A date can be an entry or a birth, and is never proposed as a covariate.
        return column == id or is_date or not (field.get("identifier") == "y" or field.get("field_type") in _NO_DATA)

    offered = tuple(filter(is_offered, records.header))
    sheet = replace(records, header=offered, cells=tuple(records[column] for column in offered))
    keys = propose([sheet], propose_files([sheet]) | {"id": (id,)})
    if isinstance(times := keys.get("time"), tuple) and "redcap_repeat_instance" in offered:
        # Each repeating form dates its rows by a field of its own.
        repeats = sheet["redcap_repeat_instance"] != ""
        dates = [
            column
            for column in hinted("time", offered)
            if str(field_of(column).get("text_validation_type_or_show_slider_number")).startswith("date")
            and (sheet[column][repeats] != "").any()
        ]
        firsts = {field_of(column)["form_name"]: column for column in reversed(dates)}
        keys["time"] = tuple(reversed(firsts.values())) or times
    used = [column for column in (*keys.get("markers", ()), *keys["covariates"]) if column in fields]
    labels = {keys.get("rename", {}).get(column, column): _plain(fields[column]) for column in used}
    keys["labels"] = {name: label for name, label in labels.items() if label} | keys.get("labels", {})
    keys["categories"] = [one for one in keys["covariates"] if field_of(one).get("field_type") in _CHOICES]
    # The API writes every date year first, however its form shows it.
    return keys | {"value_labels": True, "date_order": "ymd"}


def _plain(field: dict[str, Any]) -> str:
    """A field's label without its markup; "" for one that is a whole question."""
    label = " ".join(html.unescape(re.sub(r"<[^<>]*>", " ", str(field.get("field_label", "")))).split()).rstrip(":")
    return label if len(label) <= _LONGEST_LABEL else ""
