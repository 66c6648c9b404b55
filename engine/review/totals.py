"""A review's settings and aggregates: plain numbers that name nobody, and all that an erasure leaves of it."""

from datetime import date

from engine import __version__
from engine.analysis.base import Frozen
from engine.analysis.question import Question
from engine.review.feeds import SilentSite
from engine.review.monitoring import Monitoring
from engine.review.rules import Rules
from engine.schedules.protocols import Protocol


class Totals(Frozen):
    """Counts are exact: they must pass disclosure control before they leave the team."""

    snapshot: str
    on: date
    question: Question
    rules: Rules
    protocol: Protocol | None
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
