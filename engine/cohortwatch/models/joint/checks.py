"""Checks of a joint model against its cohort: quantile residuals, and a posterior predictive check."""

import numpy as np
import pandas as pd

from cohortwatch.cohort.cohort import Cohort
from cohortwatch.models.distributions import distribution_of
from cohortwatch.models.joint.evidence import Evidence
from cohortwatch.models.joint.likelihood import exposure
from cohortwatch.models.joint.result import JointFit
from cohortwatch.models.joint.simulation import simulate
from cohortwatch.models.spec import Marker
from cohortwatch.numerics.arrays import Floats
from cohortwatch.numerics.random_effects.integral import posterior_points

MOST_PEOPLE = 1000
_SIMULATED, _REPLICATES, _PERIODS, _POINTS = 3000, 200, 8, 256


def some_people(cohort: Cohort, rng: np.random.Generator) -> Cohort:
    """At most MOST_PEOPLE, drawn at random."""
    return cohort.take(np.sort(rng.permutation(len(cohort))[:MOST_PEOPLE]))


def residuals(fit: JointFit, cohort: Cohort, rng: np.random.Generator) -> dict[str, pd.DataFrame]:
    """By marker: `time` and `residual` of each value not beyond a limit. If the model is right they are N(0, 1).

    They come from one posterior draw of each person's random effects; those at the empirical Bayes estimate shrink.
    Each is the normal quantile of the value's rank under the model; a binary value gets a random rank in its range.
    """
    structure, parameters, history = fit.structure, fit.parameters, cohort.history()
    evidence = Evidence(structure, history, [exposure(cohort, cause.name) for cause in structure.causes], order=2)
    terms, everyone = evidence.terms(parameters), np.arange(len(cohort))
    points, weights = posterior_points(terms, parameters.covariance, structure.rule(_POINTS), everyone)
    effects = points[everyone, :, (weights.cumsum(axis=1)[:, :-1] < rng.random((len(cohort), 1))).sum(axis=1)]
    by_marker = {}
    for k, (design, values) in enumerate(zip(structure.markers, evidence.values, strict=True)):
        x, z = design.matrices(history, values.row, values.time)
        random_part = (z * effects[values.row, evidence.columns.random[k]]).sum(axis=1)
        linear_predictor = x @ parameters.fixed[evidence.columns.fixed[k]] + random_part
        residual = design.distribution.quantile_residuals(values.y, linear_predictor, parameters.scales[k], rng)
        table = pd.DataFrame({"time": values.time, "residual": residual.clip(-8, 8)})
        by_marker[design.marker.name] = table[values.limit == 0]
    return by_marker


def against_simulation(fit: JointFit, cohort: Cohort, rng: np.random.Generator) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The markers, and the incidence of each cause, in new people simulated with this cohort's covariates.

    markers: `marker`, `time`, `statistic`, `observed`, and the 95% range (`lower`, `upper`) of the statistic in as
        many simulated people who are still followed. incidence: `outcome`, `time`, `incidence`.
    """
    end = float(cohort.outcomes["end"].max())
    seen = pd.concat([_one_a_period(cohort, marker.name, rng) for marker in fit.spec.markers], ignore_index=True)
    visits = seen.groupby(["marker", "period"]).sample(_SIMULATED, replace=True, random_state=rng)
    visits = visits[["marker", "period", "time"]].assign(row=np.arange(len(visits)) % _SIMULATED)
    people = cohort.covariates.iloc[rng.integers(len(cohort), size=_SIMULATED)]
    drawn = simulate(fit, people, visits.reset_index(drop=True), end, rng)
    times = drawn.event_times.to_numpy()

    leaves = (times + _delays(cohort, list(drawn.event_times), rng)).min(axis=1)
    followed = drawn.visits[drawn.visits["time"] <= leaves[drawn.visits["row"]]]
    simulated = {key: own["value"].to_numpy() for key, own in followed.groupby(["marker", "period"])}
    markers = {marker.name: marker for marker in fit.spec.markers}
    rows = [
        row
        for key, own in seen.groupby(["marker", "period"], sort=False)
        if key in simulated
        for row in _compared(markers[key[0]], own, simulated[key], rng)
    ]
    grid = np.linspace(0, end, 60)
    incidence = [
        pd.DataFrame({"outcome": name, "time": grid, "incidence": _first_by(times, c, grid)})
        for c, name in enumerate(drawn.event_times)
    ]
    columns = ["marker", "time", "statistic", "observed", "lower", "upper"]
    return pd.DataFrame(rows, columns=columns), pd.concat(incidence, ignore_index=True)


def _first_by(times: Floats, cause: int, grid: Floats) -> Floats:
    return ((times.argmin(axis=1) == cause) & (times[:, cause] <= grid[:, None])).mean(axis=1)


def _one_a_period(cohort: Cohort, marker: str, rng: np.random.Generator) -> pd.DataFrame:
    """One value a person in each period, so that the values compared are independent."""
    own = cohort.measurements[cohort.measurements["marker"] == marker].sample(frac=1, random_state=rng)
    cuts = own["time"].quantile(np.arange(1, _PERIODS) / _PERIODS).to_numpy() if len(own) else []
    own = own.assign(period=np.searchsorted(cuts, own["time"]))
    return own.drop_duplicates(["subject", "period"]).sort_values("period")


def _delays(cohort: Cohort, causes: list[str], rng: np.random.Generator) -> Floats:
    """From each cause to the end of follow-up: for one found by biopsy, a random part of an observed interval."""
    delays = np.zeros((_SIMULATED, len(causes)))
    for c, cause in enumerate(causes):
        free, found, happened = exposure(cohort, cause)
        if happened.any():
            delays[:, c] = rng.choice((found - free)[happened], _SIMULATED) * rng.random(_SIMULATED)
    return delays


def _compared(marker: Marker, seen: pd.DataFrame, simulated: Floats, rng: np.random.Generator) -> list[tuple]:
    """Each replicate is held to the limits of detection that the observed values were."""
    value, limit = seen["value"].to_numpy(), seen["limit"].to_numpy()
    low, high = value[limit < 0].max(initial=-np.inf), value[limit > 0].min(initial=np.inf)
    values = np.r_[value[None], rng.choice(simulated, (_REPLICATES, len(value)))].clip(low, high)
    statistics = distribution_of(marker).statistics(values)
    time = seen["time"].mean()
    return [
        (marker.name, time, name, one[0], *np.quantile(one[1:], [0.025, 0.975])) for name, one in statistics.items()
    ]
