"""What a team may set about its reviews."""

from math import ceil
from typing import Any

from pydantic import Field

from cohortwatch.base import DAYS, Frozen, checked, per_year
from cohortwatch.models.spec import Duration
from cohortwatch.store.database import Store
from cohortwatch.store.settings import load_setting, protocol_of, save_setting
from cohortwatch.store.snapshots import Snapshot

MOST_DAYS = 36_500


class Rules(Frozen):
    """A patient is flagged when the risk by `horizon` (in the cohort's time unit) is at least `threshold`.

    left: the statuses, other than the question's events, of people who have left; None to go by their wording.
    """

    threshold: float = Field(default=0.2, gt=0, lt=1)
    horizon: Duration = 1
    marker_grace_days: int = Field(default=30, ge=0, le=MOST_DAYS)
    biopsy_grace_days: int = Field(default=90, ge=0, le=MOST_DAYS)
    lost_after_days: int = Field(default=548, ge=1, le=MOST_DAYS)
    notice_days: int = Field(default=31, ge=0, le=MOST_DAYS)
    window_months: int = Field(default=24, ge=1, le=600)
    left: tuple[str, ...] | None = None


def load_rules(store: Store, snapshot: Snapshot, question_name: str) -> Rules:
    """What the team has set, over defaults that follow the pace of the cohort's protocol."""
    defaults: dict[str, Any] = {"horizon": per_year(snapshot.about.time_unit)}
    protocol = protocol_of(store, snapshot.cohort, snapshot.about.time_unit)
    if protocol and (repeats := [one.then_every for one in protocol.visits.values() if one.then_every]):
        days = min(repeats) * DAYS[protocol.time_unit]
        defaults["marker_grace_days"] = min(30, ceil(days / 3))
        defaults["lost_after_days"] = min(MOST_DAYS, round(days + min(2 * days, DAYS["years"])))
    return checked(Rules, defaults | load_setting(store, snapshot.cohort, _setting(question_name), {}), "The rules")


def save_rules(store: Store, cohort: str, question_name: str, changed: dict[str, Any]) -> None:
    """Only what was changed is kept, so that the rest goes on following the protocol."""
    settings = load_setting(store, cohort, _setting(question_name), {}) | changed
    checked(Rules, settings, "The rules")
    save_setting(store, cohort, _setting(question_name), settings)


def _setting(question_name: str) -> str:
    return f"review rules/{question_name}"
