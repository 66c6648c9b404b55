"""A review's settings and aggregates: plain numbers that name nobody, and all that an erasure leaves of it."""

from datetime import date

from cohortwatch.base import Frozen
from cohortwatch.clinic.monitoring import Monitoring
from cohortwatch.clinic.rules import Rules
from cohortwatch.clinic.silent_sites import SilentSite
from cohortwatch.cohort.question import Question
from cohortwatch.schedules.protocols import SurveillanceProtocol
from cohortwatch.version import __version__


class Totals(Frozen):
    """Counts are exact: they must pass disclosure control before they leave the team."""

    snapshot: str
    on: date
    question: Question
    rules: Rules
    protocol: SurveillanceProtocol | None
    run: str | None
    version: str = __version__
    previous: str | None = None
    previous_on: date | None = None

    # People by standing (under surveillance, each event, other exits): now, and at the previous review.
    people: dict[str, int]
    people_before: dict[str, int] = {}
    # Those who joined since the previous review, and the same at that review.
    new: int | None = None
    new_before: int | None = None
    # People outside the question, by reason.
    excluded: dict[str, int] = {}
    changes: dict[str, int] = {}
    silent_sites: tuple[SilentSite, ...] = ()
    # The rows of the files that were meant to give a biopsy, a value or a detail, and could not be loaded.
    set_aside: dict[str, int] = {}

    # People on the worklist: in all, by reason (one may have several), and held back from it.
    attention: int = 0
    reasons: dict[str, int] = {}
    held: dict[str, int] = {}
    # Of those under surveillance: with a risk, and at or over the threshold. None without a model.
    scored: int | None = None
    over_threshold: int | None = None

    monitoring: Monitoring | None = None
    # The monitoring of earlier closed reviews that used this model, oldest first.
    trend: dict[date, Monitoring] = {}
    # What could not be checked, and why.
    cautions: tuple[str, ...] = ()
