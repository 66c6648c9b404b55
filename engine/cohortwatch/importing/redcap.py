"""What REDCap adds to a project's own fields, in a raw export and in one with labels."""

import re

from cohortwatch.importing.sheets import Sheet, key_of

_BOOKKEEPING = r"redcap.*|repeatinstrument|repeatinstance|surveyidentifier|surveytimestamp|complete\?\d*"
_OWN_COLUMNS = ("redcap_event_name", "redcap_repeat_instance", "Repeat Instance", "Event Name", "record_id")
# HL7's null flavours, which REDCap offers as missing-data codes. An export with labels may add their wording.
# TRC, PINF and NINF are left out: they say that a value lies beyond what can be measured.
_CODES = "(?:{0})|.{{3,40}} \\((?:{0})\\)"
PLAINLY_MISSING = _CODES.format("UNK|NASK|ASKU|NAVU")
# These could as well be a region, a hospital or a finding, so they count only among numbers, or yes and no.
PERHAPS_MISSING = _CODES.format("NI|INV|NAV|MSK|NP|QS|QI|UNC|DER|OTH|NA")


def is_export(sheet: Sheet) -> bool:
    return bool(set(map(key_of, _OWN_COLUMNS)) & set(map(key_of, sheet.header)))


def is_bookkeeping(sheet: Sheet, column: str) -> bool:
    key = key_of(column)
    if re.fullmatch(_BOOKKEEPING, key):
        return True
    if not is_export(sheet):
        return False
    # A form is incomplete (0), unverified (1) or complete (2). A yes/no field such as `treatment_complete` has no 2.
    states = set(sheet[column].unique()) - {""} if column.endswith("_complete") else set()
    return key in ("eventname", "dataaccessgroup") or ("2" in states and states <= {"0", "1", "2"})


def instance_column(sheet: Sheet) -> str | None:
    """It is filled on the rows of a repeating instrument."""
    return sheet.find("redcap_repeat_instance") or sheet.find("Repeat Instance")
