"""Questions that differ only in their wording: in their titles, or in codes that one of them has never met."""

from pydantic import ValidationError

from cohortwatch.cohort.observation import PERFECT
from cohortwatch.cohort.question import Codes, Question
from cohortwatch.formula.expressions import code

_WORDING = {"title", "caveat", "events", "no_event", "biopsy_events", "biopsy_no_event"}
_WORDING |= {"biopsy_not_done", "biopsy_sensitivity"}


def reworded(earlier: Question, later: Question) -> Question | None:
    """`earlier` with the titles and new codes of `later`; None if `later` asks something else.

    Data with a code that a question lacks are refused, so new codes change no cohort that was made under `earlier`.
    """
    no_new_event = later.events.keys() <= earlier.events.keys()
    if not no_new_event or _substance(earlier) != _substance(later):
        return None
    wording = {
        "title": later.title or earlier.title,
        "caveat": later.caveat or earlier.caveat,
        "events": {name: _joined(codes, later.events.get(name, ())) for name, codes in earlier.events.items()},
        "no_event": _joined(earlier.no_event, later.no_event),
        "biopsy_events": {
            name: _joined(codes, later.biopsy_events[name]) for name, codes in earlier.biopsy_events.items()
        },
        "biopsy_no_event": _joined(earlier.biopsy_no_event, later.biopsy_no_event),
        "biopsy_not_done": _joined(earlier.biopsy_not_done, later.biopsy_not_done),
        "biopsy_sensitivity": later.biopsy_sensitivity or earlier.biopsy_sensitivity,
    }
    try:
        return Question(**dict(earlier) | wording)
    except ValidationError:
        # A code has changed its meaning.
        return None


def retitled(question: Question, source: Question) -> Question:
    """A question made from `source`, whose title, unless it was given another, names the conditions now in force."""
    if question.title != source.title or question.include == source.include:
        return question
    stem = source.title.removesuffix(_conditions(source)) or source.causes[0].capitalize()
    return question.model_copy(update={"title": stem + _conditions(question)})


def _conditions(question: Question) -> str:
    return f" ({', '.join(question.include)})" if question.include else ""


def _substance(question: Question) -> object:
    reads_status = bool(question.events or question.no_event)
    events = question.causes[:1], set(question.biopsy_events)
    # To say that biopsies never miss only puts into words what was assumed.
    sensitivity = question.observation.sensitivity or PERFECT
    return question.model_dump(exclude=_WORDING), events, sensitivity, reads_status, question.asks_for_upgrades


def _joined(known: Codes, other: Codes) -> Codes:
    met = set(map(code, known))
    return (*known, *(one for one in other if code(one) not in met))
