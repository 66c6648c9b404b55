"""Who had the event within a window, by inverse probability of censoring weighting (IPCW)."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from cohortwatch.numerics.arrays import Floats, Mask
from cohortwatch.numerics.survival import RiskSets, life_table, running

FEWEST_EVENTS = 10


@dataclass(frozen=True, eq=False)
class CaseControlWeights:
    """case, control: how much each person counts as one; together they sum to the number of people.

    events: the number seen. unknown: how many people's status in the window was not seen.
    reached: whether follow-up lasts to the window's end.
    weight_influence: from f and g, the influence function of sum(case * f + control * g) through the estimated weights.
    """

    case: Floats
    control: Floats
    events: int
    unknown: int = 0
    reached: bool = True
    weight_influence: Callable[[Floats, Floats], Floats] | None = None

    def __len__(self) -> int:
        return len(self.case)

    @property
    def enough(self) -> bool:
        """Whether there are enough people with the event, and without it, to judge a model by."""
        return self.reached and min(self.events, int(np.sum(self.control > 0.5))) >= FEWEST_EVENTS

    def influence(self, f: Floats, g: Floats) -> Floats:
        """The influence function of a statistic whose derivatives by `case` and `control` are `f` and `g`."""
        total = self.case * f + self.control * g
        if self.weight_influence:
            total = total + self.weight_influence(f, g)
        return total - total.mean()


def known_status(is_case: ArrayLike) -> CaseControlWeights:
    """Everyone's status is known."""
    case = np.asarray(is_case, dtype=float)
    return CaseControlWeights(case, 1 - case, int(case.sum()))


def ipc_weights(time: Floats, event: Mask, lost: Mask, horizon: float) -> CaseControlWeights:
    """IPCW: whoever is not `lost` by the horizon counts 1 / G(time-), with G the reverse Kaplan-Meier estimate.

    Those with a competing event are controls. An event precedes a loss at the same time, and a study that closes at the
    horizon has followed its people to it. It assumes that loss is unrelated to risk. Blanche et al., Stat Med 2013.
    """
    lost = lost & (time <= horizon if (time > horizon).any() else time < horizon)
    is_case = event & (time <= horizon)
    if not lost.any():
        return known_status(is_case)
    censoring = life_table(time, lost, others="leave first")
    weight = ~lost / censoring.kaplan_meier(time, just_before=True)
    case, control = weight * is_case, weight * ~is_case
    outlasting = RiskSets.at(censoring.times, np.nextafter(time, -np.inf))
    staying = censoring.at_risk - censoring.events

    def weight_influence(f: Floats, g: Floats) -> Floats:
        mean_of_stayers = outlasting.totals(case * f + control * g) / np.maximum(staying, 1)
        compensator = running(mean_of_stayers * censoring.hazard)[outlasting.last + lost]
        return lost * np.r_[mean_of_stayers, 0][outlasting.last] - compensator

    return CaseControlWeights(case, control, int(is_case.sum()), int(lost.sum()), bool(staying[-1]), weight_influence)


def weights_of_grade(diagnosis: CaseControlWeights, share: Floats, events: int) -> CaseControlWeights:
    """From the weights for any diagnosis. Each counts as a case by its `share`, which is NaN for the undiagnosed.

    A share between 0 and 1 was learned from the graded diagnoses, so each of those also speaks for the ungraded ones.
    """
    graded, diagnosed = np.isin(share, (0, 1)), ~np.isnan(share)
    average = share[diagnosed].mean()
    open_grade = diagnosed & ~graded & (diagnosis.case > 0)
    speaks_for = graded * diagnosis.case * open_grade.sum() / max(np.sum(graded & (diagnosis.case > 0)), 1)
    share = np.where(diagnosed, share, average)

    def weight_influence(f: Floats, g: Floats) -> Floats:
        censoring = diagnosis.weight_influence(share * f + (1 - share) * g, g) if diagnosis.weight_influence else 0
        return censoring + speaks_for * (share - average) * (f - g)

    case, unknown = diagnosis.case * share, diagnosis.unknown + int(open_grade.sum())
    return CaseControlWeights(
        case, diagnosis.control + diagnosis.case - case, events, unknown, diagnosis.reached, weight_influence
    )
