"""What every model family offers. Code above this package sees only these types."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, runtime_checkable

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from cohortwatch.base import Frozen, TimeUnit
from cohortwatch.cohort.clock import Clock
from cohortwatch.cohort.cohort import Cohort
from cohortwatch.cohort.follow_up import FollowUpTime
from cohortwatch.cohort.history import History
from cohortwatch.cohort.observation import Sensitivity
from cohortwatch.cohort.question import Question
from cohortwatch.formula.design import Design
from cohortwatch.formula.formulas import Term
from cohortwatch.models.fit_memory import usual_memory
from cohortwatch.models.imaging import Imaging
from cohortwatch.models.needs import Need
from cohortwatch.models.spec import ModelSpec
from cohortwatch.numerics.arrays import Floats, Ints
from cohortwatch.parallel import Progress

Z95 = 1.959963984540054
QUANTILE_SHARES = np.r_[0.00025, 0.001, np.linspace(0.005, 0.995, 199), 0.999, 0.99975]
RISK_COLUMNS = ["id", "as_of", "horizon", "outcome", "risk", "lower", "upper"]
# A further column of a risk table: how far a diagnosis without a grade counts as the event of interest.
CASE_SHARE = "case_share"
# Another, from a model of classes that allows for having stayed free of the event: the risk before it did.
UNCONDITIONED = "unconditioned"
# The part of the estimates that has the weights of a fit's members.
WEIGHT = "weight"
# Another, from a model that imputes: the covariates that were imputed for this risk, or "".
IMPUTED = "imputed"


class Estimate(Frozen):
    """`part` is a marker's name or "event". NaN stands for what the method does not give."""

    part: str
    term: str
    estimate: float
    se: float = np.nan
    lower: float = np.nan
    upper: float = np.nan

    @classmethod
    def wald(cls, part: str, term: str, estimate: float, se: float) -> "Estimate":
        return cls(part=part, term=term, estimate=estimate, se=se, lower=estimate - Z95 * se, upper=estimate + Z95 * se)

    @classmethod
    def log_wald(cls, part: str, term: str, estimate: float, se: float) -> "Estimate":
        """Of a positive quantity, such as an SD: the confidence interval is symmetric on the log scale."""
        factor = np.exp(Z95 * se / estimate)
        return cls(part=part, term=term, estimate=estimate, se=se, lower=estimate / factor, upper=estimate * factor)


class Matrix(Frozen):
    """A symmetric matrix whose rows are named by part and term."""

    names: tuple[tuple[str, str], ...] = ()
    values: tuple[tuple[float, ...], ...] = ()

    @classmethod
    def of(cls, names: Sequence[tuple[str, str]], values: Floats, among: ArrayLike | None = None) -> "Matrix":
        kept = np.arange(len(names)) if among is None else np.flatnonzero(among)
        return cls(names=tuple(names[n] for n in kept.tolist()), values=np.asarray(values)[np.ix_(kept, kept)].tolist())

    def frame(self) -> pd.DataFrame:
        names = pd.MultiIndex.from_frame(pd.DataFrame(list(self.names), columns=["part", "term"]))
        return pd.DataFrame(np.reshape(self.values, (len(names), len(names))), names, names, dtype=float)


def posterior_quantiles(draws: Floats) -> list[list[float]]:
    """Of each column, at QUANTILE_SHARES: enough for a credible interval at any level."""
    return np.quantile(draws, QUANTILE_SHARES, axis=0).T.tolist()


class Summary(Frozen):
    """What is reported of any fit. A fit that does not converge raises FitError, so it never has one."""

    outcomes: tuple[str, ...]
    time_unit: TimeUnit
    subjects: int
    events: int
    estimates: tuple[Estimate, ...] = ()
    # The covariances of the estimates, and of the random effects; for Bayes, the leading ones' posterior_quantiles.
    covariance: Matrix | None = None
    effects: Matrix | None = None
    quantiles: tuple[tuple[float, ...], ...] = ()
    log_likelihood: float | None = None
    # Of a Cox model: that is the full likelihood of the intervals between biopsies, and no partial one.
    fits_intervals: bool = False
    smallest_ess: float | None = None
    # A published model whose baseline risk was not estimated from this cohort.
    borrowed: bool = False
    # The chance that a biopsy finds the event, as the risks have it; and the number or the prior that was given.
    sensitivity: float = 1.0
    assumed_sensitivity: Sensitivity | None = None
    # Biopsies were taken as perfect only because nobody had said. No schedule or delay may come from such a fit.
    sensitivity_unstated: bool = False
    # Named figures for the statistician, such as "AIC" or "largest R-hat".
    diagnostics: dict[str, float] = {}
    # Plain sentences that whoever uses the fit should read.
    notes: tuple[str, ...] = ()
    clock: Clock = Clock()
    # By variable. Empty in a refit, and in a fit of format 1, of which only the names are known.
    needs: dict[str, Need] = {}
    # Of the cohort that an analysis was carried out on, so that a saved fit predicts without it.
    question: Question | None = None
    follow_up: FollowUpTime | None = None
    reach: float | None = None

    @property
    def sensitivity_range(self) -> tuple[float, float] | None:
        """The sensitivities between which to show how far results move: two prior SDs, or else 0.1, either way."""
        assumed = self.assumed_sensitivity
        if assumed is None or assumed.mean == 1:
            return None
        margin = 2 * assumed.sd or 0.1
        return round(max(assumed.mean - margin, assumed.mean / 2), 3), round(min(assumed.mean + margin, 1), 3)

    def table(self) -> pd.DataFrame:
        return pd.DataFrame([dict(row) for row in self.estimates], columns=list(Estimate.model_fields))


class Fit(Protocol):
    """A fitted model: a Frozen value of plain fields and Arrays, with no patient rows."""

    @property
    def spec(self) -> ModelSpec: ...

    @property
    def summary(self) -> Summary: ...

    def predict(self, history: History, horizons: Sequence[float] = (), bands: bool = True) -> pd.DataFrame:
        """The risk table (see `risk_table`) of each outcome by `as_of` + horizon, given that none has been found.

        Competing outcomes get cumulative incidences. A class family ignores `horizons`: it answers its own question.
        Without `bands`, which may be slow, `lower` and `upper` are NaN.
        """


@dataclass(frozen=True)
class Fitter:
    """A family's code: the type of its fits, and `fit(spec, cohort, seed, progress, start)` as in `fit_model`.

    case_shares: as in the registry, of a family whose specification can have an `imputed_event`.
    """

    kind: type[Frozen]
    fit: Callable[[Any, Cohort, int, Progress, Any], Fit]
    load_kernels: Callable[[], None] = lambda: None
    # The bytes that one fit takes at its peak, beyond the cohort's own. What would not fit is refused.
    memory: Callable[[Any, Cohort], float] = usual_memory
    case_shares: Callable[[Any, Cohort], pd.Series | None] = lambda spec, cohort: None


@runtime_checkable
class GivesCurves(Protocol):
    """A fit that schedules can be planned from."""

    def curves(self, history: History, times: Floats) -> Floats:
        """(rows, k) risks of the event of interest by `times` since entry, (k,) or (rows, k), given all tests
        so far and should the person stay under surveillance. Zero up to `free_until` only if biopsies never miss."""


@runtime_checkable
class VariesSensitivity(Protocol):
    def at_sensitivity(self, sensitivity: float) -> Fit:
        """The fit as it would be, to first order, had the biopsy's sensitivity been held at this value."""


@runtime_checkable
class ReadsScans(Protocol):
    """A fit whose `spec.imaging` names results that shift once the event has happened."""

    def imaging_of(self, name: str) -> Imaging:
        """The groups of values that it tells apart, and which scans it takes for repeats."""

    def score_chances(self, history: History, name: str) -> Floats:
        """(rows, 2, groups): of a scan at `as_of`, if the event has not happened and if it has, given earlier scans."""


@runtime_checkable
class GivesTrajectories(Protocol):
    """A fit that models markers over time."""

    def trajectories(self, history: History, times: Floats) -> pd.DataFrame:
        """`row`, `marker`, `time`, `fitted`, `lower`, `upper`, in laboratory units (a probability if binary)."""


@runtime_checkable
class DiscountsValues(Protocol):
    """A fit that takes a value far from a person's course for an error, so that its risk may falsely reassure."""

    def discounted(self, history: History) -> pd.DataFrame:
        """`row`, `marker`, `time`, `value` of each row's latest values that it discounts. Repeat those tests.

        `old` says that one is discounted for its age, and not as an error.
        """


@runtime_checkable
class Imputes(Protocol):
    """A fit that gives a risk to someone who lacks a covariate."""

    @property
    def members(self) -> tuple[Fit, ...]:
        """A fit for each imputation."""

    def imputed(self, history: History) -> Any:
        """For each row, its IMPUTED."""

    def one_imputation(self, cohort: Cohort) -> tuple[Fit, Cohort]:
        """One of its fits, with the cohort that it came from completed, for checks that need a single model."""


@runtime_checkable
class HoldsFits(Protocol):
    """A fit whose risks are a weighted mean of other fits'."""

    @property
    def members(self) -> tuple[Fit, ...]: ...

    @property
    def weights(self) -> tuple[float, ...]: ...


def members_of(fit: Fit) -> tuple[Fit, ...]:
    return fit.members if isinstance(fit, HoldsFits) else (fit,)


def simulator_of(fit: Fit) -> Fit | None:
    """The fit, or the member of it, from which new cohorts can be simulated."""
    fit = fit.members[0] if isinstance(fit, Imputes) else fit
    return next((member for member in members_of(fit) if member.spec.simulates), None)


@runtime_checkable
class EndsWithFollowUp(Protocol):
    """A fit that gives no risk past `follow_up`, a time since entry."""

    @property
    def follow_up(self) -> float: ...


class KeepsTerms(Fit, Protocol):
    """A fit of the values at entry that tells which terms of its design are left after selection."""

    @property
    def design(self) -> Design: ...

    @property
    def kept_terms(self) -> list[Term]: ...


@runtime_checkable
class Recalibrates(Protocol):
    """A fit whose baseline risk can be estimated again with everything else held."""

    def recalibrated(self, cohort: Cohort) -> Fit: ...


@runtime_checkable
class PredictsWithout(Protocol):
    """A fit that cross-validates faster than by fitting each training set afresh, with the same result."""

    def predict_without(self, cohort: Cohort, folds: Ints, history: History, left_out: Ints) -> pd.DataFrame | None:
        """The risk table, without bands, of `history`: each row from a refit without the fold `left_out` for it.

        `folds` has a fold number for each person of `cohort`, the cohort that this fit came from. None where the folds
        cannot share one design, and so have to be refitted one by one.
        """


def risk_table(
    history: History,
    horizons: ArrayLike,
    outcomes: Sequence[str],
    risk: Floats,
    lower: Floats | None = None,
    upper: Floats | None = None,
) -> pd.DataFrame:
    """A line for each row, horizon and outcome, in that order, from arrays of shape (rows, horizons, outcomes).

    `horizons` is (horizons,) or (rows, horizons). A class family has one: NaN for "during follow-up".
    """
    count, steps, causes = risk.shape
    row = np.repeat(np.arange(count), steps * causes)
    return pd.DataFrame(
        {
            "id": history.rows["id"].to_numpy()[row],
            "as_of": history.rows["as_of"].to_numpy()[row],
            "horizon": np.broadcast_to(np.asarray(horizons, dtype=float), (count, steps)).repeat(causes),
            "outcome": np.tile(np.array(outcomes, dtype=object), count * steps),
            "risk": risk.ravel(),
            "lower": np.nan if lower is None else lower.ravel(),
            "upper": np.nan if upper is None else upper.ravel(),
        }
    )
