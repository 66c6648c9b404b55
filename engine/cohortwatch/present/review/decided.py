"""Decisions as tables."""

import pandas as pd

from cohortwatch.present.section import Section, Table
from cohortwatch.store.database import Store
from cohortwatch.store.decisions import BOOK_BIOPSY, load_decisions

ACTIONS = (
    BOOK_BIOPSY,
    "Repeat the test",
    "Order imaging",
    "Contact the patient",
    "Continue surveillance",
    "Discuss treatment",
    "Query the data",
    "Other (see note)",
)
_HEADINGS = {
    "made_at": "Recorded",
    "action": "Decision",
    "decided_by": "By",
    "deferred_until": "Deferred until",
    "note": "Note",
}


def decision_rows(decisions: pd.DataFrame) -> pd.DataFrame:
    """Newest first, under the headings that are shown."""
    return decisions.iloc[::-1][list(_HEADINGS)].rename(columns=_HEADINGS)


def decision_section(store: Store, cohort: str, patient: str, most: int | None = None) -> Section:
    decisions = load_decisions(store, cohort, patient)
    if decisions.empty:
        return Section("Decisions", "No decision has been recorded for this patient.")
    rows = decision_rows(decisions)[:most]
    notes = [f"The latest {len(rows)} of {len(decisions)}."] if len(rows) < len(decisions) else []
    return Section("Decisions", tables=[Table("", rows)], notes=notes)
