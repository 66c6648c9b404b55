"""A question put to a cohort: what counts as the event, and who is eligible."""

from collections import Counter
from typing import Literal, Self

from pydantic import model_validator

from cohortwatch.base import Frozen
from cohortwatch.cohort.observation import Observation
from cohortwatch.errors import listing
from cohortwatch.formula.expressions import code
from cohortwatch.presets.gleason import UPGRADE

Codes = tuple[bool | int | float | str, ...]


class Question(Frozen):
    title: str = ""
    caveat: str = ""
    events: dict[str, Codes] = {}
    no_event: Codes = ()
    biopsy_events: dict[str, Codes] = {}
    biopsy_no_event: Codes = ()
    include: tuple[str, ...] = ()
    sampling: Literal["cohort", "case-control"] = "cohort"
    origin: str = ""

    @property
    def causes(self) -> tuple[str, ...]:
        """The events' names, the event of interest first."""
        return tuple(dict.fromkeys([*self.biopsy_events, *self.events]))

    @property
    def observation(self) -> Observation:
        return Observation(tuple(self.biopsy_events))

    def asks_the_same(self, other: "Question") -> bool:
        """Whether models of the two give the same kind of risk. The time scale of the hazard is no part of that."""
        return self.model_copy(update={"origin": other.origin}) == other

    @property
    def asks_for_upgrades(self) -> bool:
        return any(UPGRADE in results for results in self.biopsy_events.values())

    @model_validator(mode="after")
    def _is_unambiguous(self) -> Self:
        if {"", "none"} & set(self.causes):
            raise ValueError("an event needs a name, and 'none' stands for no event")
        for events, none in ((self.events, self.no_event), (self.biopsy_events, self.biopsy_no_event)):
            counts = Counter(one for values in (*events.values(), none) for one in set(map(code, values)))
            if twice := [one for one, count in counts.items() if count > 1]:
                raise ValueError(f"{listing(twice)} is listed with two meanings; keep it in one list")
        return self
