"""What a model predicts: the risk of an event by a date, or the probability of a class."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Target:
    """by_class: the model answers one question of its own and ignores the horizons that it is given.

    horizon: the time since entry by which a class is judged. None for "during follow-up", and for a risk by a date.
    score: the numbers rank people but are no risks, the people having been sampled by their outcome.
    """

    by_class: bool = False
    horizon: float | None = None
    score: bool = False

    @property
    def word(self) -> Literal["risk", "score"]:
        """What the number is called, on every page and report."""
        return "score" if self.score else "risk"
