"""Streamlit reads labels, captions and messages as Markdown. Text from users or files goes through `plain` first."""

import re

# Only what Markdown would act on is escaped, since a screen reader is given a label as it was written.
_MARKUP = re.compile(
    r"[\\`*\[\]$~|]|<(?=[A-Za-z/!?])|&(?=#?\w+;)|(?<![^\W_])_|_(?![^\W_])|#(?=#*$)"
    r"|^(?:>|#(?=#* )|[-+](?= |$)|-(?=-))|:(?=-|[^\s\d]|\d+:)"
)
_NUMBERED = re.compile(r"^(\d+)([.)])(?= |$)")
# Addresses and :shortcodes: are recognised after unescaping, so they are broken by an invisible joiner.
_RECOGNISED = re.compile(r"(\\:|@|www(?=\.))", re.IGNORECASE)

# The engine's messages name a setting by its key in an analysis file. These are the controls that set them.
_CONTROLS = {
    "alarm_for": "Alarm for",
    "as_of": "Predict at",
    "biopsy_events": "Biopsy results",
    "biopsy_no_event": "Biopsy results",
    "biopsy_sensitivity": "How often does a biopsy find it?",
    "cause_covariates": "Formulas for single causes",
    "covariates": "Covariate formula",
    "entry": "Date of entry",
    "entry_at": "Follow-up starts",
    "events": "Status at the end of follow-up",
    "end": "End of follow-up",
    "horizons": "Looking ahead",
    "id": "Id column",
    "markers": "Biomarkers",
    "minimum_gap": "Least gap between biopsies",
    "no_event": "No event",
    "test_share": "Share held out",
    "time_unit": "Count time in",
    "visits": "Visits",
    "subjects": "People",
    "time": "Date or time",
}
# These have no control, and are typed on the Import page.
_FURTHER_KEYS = {"codes", "counts", "date_order", "decimal", "elapsed_unit", "levels", "missing", "only", "ranges"}


def plain(text: object) -> str:
    escaped = _NUMBERED.sub(r"\1\\\2", _MARKUP.sub(r"\\\g<0>", " ".join(str(text).split())))
    return _RECOGNISED.sub("\\1\u2060", escaped)


def message(error: object) -> str:
    """An error of the engine for a page: each `key` in it becomes the name of its control."""

    def named(key: re.Match[str]) -> str:
        return f"{key[1]} (under “Further keys”)" if key[1] in _FURTHER_KEYS else f"“{control_name(key[1])}”"

    return plain(re.sub(r"`(\w+)`", named, str(error)))


def control_name(key: str) -> str:
    return _CONTROLS.get(key, key.replace("_", " ").capitalize())
