"""How events are observed: dated exactly, or interval-censored between tests that may miss."""

from dataclasses import dataclass
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, PlainSerializer, model_validator

from cohortwatch.base import Frozen

BIOPSY = "biopsy"
LEAST_SENSITIVITY, WIDEST_PRIOR = 0.1, 0.2


class Sensitivity(Frozen):
    """The chance that a test finds an event that has happened: held at `mean`, or with an `sd` a prior."""

    mean: float
    sd: float = 0.0

    @model_validator(mode="after")
    def _is_a_chance(self) -> Self:
        if not LEAST_SENSITIVITY <= self.mean <= 1:
            raise ValueError(f"a sensitivity is a chance from {LEAST_SENSITIVITY} to 1; write 75% as 0.75")
        if not 0 <= self.sd <= min(WIDEST_PRIOR, 1 - self.mean + 1e-9):
            raise ValueError(f"`sd` is at most {WIDEST_PRIOR}, and at most 1 less the mean; lower it")
        return self


PERFECT = Sensitivity(mean=1)


def _number_or_prior(given: Any) -> Any:
    if given is None or isinstance(given, Sensitivity):
        return given
    if isinstance(given, dict) and set(given) == {"mean", "sd"}:
        numbers = list(given.values())
    else:
        numbers, given = [given], {"mean": given}
    if any(isinstance(one, bool) or not isinstance(one, int | float) for one in numbers):
        raise ValueError("give a number such as 0.75, or a prior such as { mean = 0.75, sd = 0.05 }")
    return given


def _as_written(stated: Sensitivity | None) -> Any:
    return stated and (dict(stated) if stated.sd else stated.mean)


StatedSensitivity = Annotated[Sensitivity | None, BeforeValidator(_number_or_prior), PlainSerializer(_as_written)]


@dataclass(frozen=True)
class Observation:
    """Estimators ask `interval_censored` and `found_by_test`; sentences and protocols ask `test`.

    found_by_test: the events that happen unseen and that only a test finds, the event of interest first. All others
        are dated exactly.
    sensitivity: of that test; None if nobody has said, and then it is taken as perfect.
    """

    found_by_test: tuple[str, ...] = ()
    sensitivity: Sensitivity | None = None

    @property
    def interval_censored(self) -> bool:
        """Whether the event of interest is known only to lie between two tests."""
        return bool(self.found_by_test)

    @property
    def test(self) -> str | None:
        """What the test that finds the event of interest is called."""
        return BIOPSY if self.interval_censored else None

    @property
    def detection_chance(self) -> float:
        return (self.sensitivity or PERFECT).mean

    @property
    def misses(self) -> bool:
        return self.detection_chance < 1
