"""What a run predicts on a snapshot for everyone without an event. It is stored, for later reviews to score."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from cohortwatch.cohort.cohort import Cohort
from cohortwatch.cohort.history import History
from cohortwatch.errors import SpecError
from cohortwatch.models.contract import Fit, GivesCurves
from cohortwatch.models.reach import reach
from cohortwatch.models.registry import complete_cases
from cohortwatch.models.spec import ClassSpec
from cohortwatch.numerics.arrays import Floats
from cohortwatch.parallel import Progress, quiet
from cohortwatch.schedules.cohort import time_ahead
from cohortwatch.schedules.today import under_surveillance
from cohortwatch.store.cached import cohort_of, fitted_cohort, run_of
from cohortwatch.store.database import Store
from cohortwatch.store.frames import load_frames, save_frames

# When a forecast is kept for, in horizons after the review.
STEPS = np.array([0, 1 / 12, 1 / 4, 1 / 2, 3 / 4, 1, 1.5, 2])
FORECAST_KEYS = ["id", "as_of", "free_until"]
_LIMITS = ["risk", "lower", "upper"]
# Near the reach everyone has a horizon of their own, and a model predicts every row at every horizon that it is given.
_BATCH = 8


def scorable(fit: Fit, cohort: Cohort) -> History:
    """Today's History of those without an event who have the model's covariates and a value of one of its markers."""
    history = under_surveillance(complete_cases(fit.spec, cohort))
    markers = [marker.name for marker in fit.spec.markers]
    return history.take(history.has_values(markers)) if markers else history


@dataclass(frozen=True, eq=False)
class Scorer:
    """A run's headline risk, as the Patient page gives it: over `horizon`, but never past the model's `reach`."""

    fit: Fit
    horizon: float
    reach: float

    @classmethod
    def of(cls, store: Store, run_id: str, horizon: float) -> "Scorer":
        run = run_of(store, run_id)
        by_class = isinstance(run.fit.spec, ClassSpec)
        return cls(run.fit, horizon, np.inf if by_class else reach(run.fit, fitted_cohort(store, run)))

    def risks(self, history: History, bands: bool = False) -> pd.DataFrame:
        """By id, the `risk` of the event of interest, with `lower` and `upper`. NaN for those out of reach."""
        ahead = time_ahead(history.rows["as_of"], self.horizon, self.reach)
        found = np.full((len(history), len(_LIMITS)), np.nan)
        horizons = np.unique(ahead[ahead < self.horizon])
        for batch in (np.array([self.horizon]), *np.split(horizons, range(_BATCH, len(horizons), _BATCH))):
            if (rows := np.isin(ahead, batch)).any():
                table = _risks(self.fit, history.take(rows), batch.tolist(), bands)
                found[rows] = table[np.arange(rows.sum()), np.searchsorted(batch, ahead[rows])]
        return pd.DataFrame(found, pd.Index(history.rows["id"], dtype=object), _LIMITS)


def _risks(fit: Fit, history: History, horizons: Sequence[float], bands: bool = False) -> Floats:
    """(rows, horizons, _LIMITS) of the event of interest."""
    table = fit.predict(history, horizons, bands)
    own = table.loc[table["outcome"] == fit.summary.outcomes[0], _LIMITS]
    return own.to_numpy(float).reshape(len(history), len(horizons), -1)


def forecast(fit: Fit, history: History, horizon: float) -> pd.DataFrame:
    """FORECAST_KEYS, and the risk by each of some times after `as_of`, in a column named for that time.

    It has no rows for a class family, which gives no risk by a date, and NaN past what a model can say.
    """
    keys = history.rows.assign(free_until=history.free_until)
    if isinstance(fit.spec, ClassSpec) or not len(history):
        return keys.iloc[:0]
    ahead = STEPS * horizon
    if isinstance(fit, GivesCurves):
        risks = fit.curves(history, history.rows[["as_of"]].to_numpy() + ahead)
    else:
        risks = np.full((len(history), len(ahead)), np.nan)
        # A model refuses a time that lies past its own follow-up for everyone, and so every later one.
        with suppress(SpecError):
            for step, time in enumerate(ahead):
                risks[:, step] = _risks(fit, history, [time])[:, 0, 0]
    return keys.join(pd.DataFrame(risks, columns=[str(time) for time in ahead]))


def stored_risks(store: Store, snapshot: str, run_id: str, horizon: float) -> pd.Series | None:
    frame = load_frames(store, _owner(snapshot, run_id)).get(f"risk by {horizon}")
    return None if frame is None else frame.set_index("id")["risk"]


def stored_forecast(store: Store, snapshot: str, run_id: str) -> pd.DataFrame | None:
    return load_frames(store, _owner(snapshot, run_id)).get("forecast")


def predict_snapshot(store: Store, snapshot: str, run_id: str, horizon: float) -> pd.Series:
    """Each person's risk, which is worked out and stored unless the store has it. A forecast is never replaced."""
    if (risks := stored_risks(store, snapshot, run_id, horizon)) is not None:
        return risks
    run = run_of(store, run_id)
    history = scorable(run.fit, cohort_of(store, snapshot, run.analysis.cohort.question))
    risks = Scorer.of(store, run_id, horizon).risks(history)["risk"].dropna()
    frames = {f"risk by {horizon}": risks.reset_index()}
    if stored_forecast(store, snapshot, run_id) is None:
        frames["forecast"] = forecast(run.fit, history, horizon)
    save_frames(store, _owner(snapshot, run_id), frames)
    return risks


def predict_runs(store: Store, request: Mapping[str, Any], progress: Progress = quiet) -> None:
    """The job that scores a `snapshot` under some `runs` at a `horizon`."""
    for done, run_id in enumerate(request["runs"]):
        progress(done / len(request["runs"]), "Working out each patient's risk")
        predict_snapshot(store, request["snapshot"], run_id, request["horizon"])


def _owner(snapshot: str, run_id: str) -> str:
    return f"predictions/{snapshot}/{run_id}"
