"""Biopsies that miss, and scans: likelihood and risks against sums over effects, onset times and lasting errors."""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit

from cohortwatch.cohort.asking import ask
from cohortwatch.cohort.history import History
from cohortwatch.cohort.observation import Sensitivity
from cohortwatch.cohort.question import Question
from cohortwatch.cohort.records import Metadata, make_records
from cohortwatch.errors import DataError, SpecError
from cohortwatch.models.fit_file import fit_from_bytes, fit_to_bytes
from cohortwatch.models.joint.likelihood import Likelihood
from cohortwatch.models.joint.objective import PenalisedLikelihood
from cohortwatch.models.joint.origins import all_parameters
from cohortwatch.models.joint.spec import JointSpec
from cohortwatch.models.registry import fit_model
from cohortwatch.numerics.random_effects.integral import Group

PRIOR = {"mean": 0.75, "sd": 0.05}
SPEC = JointSpec(markers=[{"name": "level", "random": "1"}], imaging=["mri"])
STEP = 0.005
TIMES = np.arange(STEP / 2, 8, STEP)


@cache
def cohort_of(men=500, sensitivity=0.75):
    """Biopsies at 1, 3 and 5 years, and scans of three scores whose errors last."""
    rng = np.random.default_rng(3)
    level = rng.normal(0, 1, men)
    onset, death = rng.exponential(7 * np.exp(-0.6 * level)), rng.exponential(25, men).round(2) + 0.01
    biopsies = pd.DataFrame({"id": np.arange(men).repeat(3), "time": np.tile([1.0, 3, 5], men)})
    biopsies["result"] = (biopsies["time"] >= onset[biopsies["id"]]) & (rng.random(len(biopsies)) < 0.75)
    subjects = pd.DataFrame({"id": range(men), "end": death.clip(max=6), "status": np.where(death < 6, "died", "well")})
    visits = pd.DataFrame({"id": np.arange(men).repeat(6), "time": np.tile([0, 0.8, 2, 3, 4.5, 5.5], men)})
    man = visits["id"].to_numpy()
    latent = 1.2 * (visits["time"] >= onset[man]) + 0.6 * rng.normal(size=men)[man] + 0.8 * rng.normal(size=len(man))
    visits = visits.assign(level=level[man] + rng.normal(0, 0.7, len(man)), mri=np.searchsorted([0, 0.9], latent) + 2)
    question = Question(
        biopsy_events={"progression": (True,)},
        biopsy_no_event=(False,),
        events={"death": ("died",)},
        no_event=("well",),
        biopsy_sensitivity=PRIOR if sensitivity == 0.75 else sensitivity,
    )
    return ask(make_records(Metadata(), subjects, visits, biopsies), question)


@cache
def fitted(sensitivity=0.75):
    return fit_model(SPEC, cohort_of(sensitivity=sensitivity))


class BruteForce:
    """One man's joint density of his results, his random intercept and an onset in each short step or never."""

    def __init__(self, fit, history, row, found=np.inf):
        parameters, causes = fit.parameters, fit.structure.causes
        own = history.measurements[history.measurements["row"] == row]
        values, scans = own[own["marker"] == "level"], own[own["marker"] == "mri"]
        z = np.linspace(-6, 6, 241)

        def course(time):
            return parameters.fixed[0] + parameters.fixed[1] * time[:, None] + np.sqrt(parameters.covariance[0, 0]) * z

        errors = stats.norm.pdf(values[["value"]].to_numpy(), course(values["time"].to_numpy()), parameters.scales[0])
        self.density = errors.prod(axis=0) * stats.norm.pdf(z) * (z[1] - z[0])
        self.hazard = lambda c, time: np.exp(
            (causes[c].basis(time) @ parameters.hazards[c][:-1])[:, None] + parameters.hazards[c][-1] * course(time)
        )
        self.free, self.alive = (np.exp(-np.r_[[0 * z], self.hazard(c, TIMES).cumsum(axis=0) * STEP]) for c in (0, 1))
        self.onset = -np.diff(np.r_[self.free, [0 * z]], axis=0)
        begun = np.r_[TIMES, np.inf]
        self.tests = np.ones(len(begun)) if np.isinf(found) else parameters.sensitivity * (begun < found)
        for time in history.tests.loc[history.tests["row"] == row, "time"]:
            self.tests *= np.where(begun < time, 1 - parameters.sensitivity, 1)
        low, log_gap, shift, logit_share = parameters.accuracies[0]
        cuts, share, u = [-np.inf, low, low + np.exp(log_gap), np.inf], expit(logit_share), np.linspace(-7, 7, 141)

        def chance(time, score):
            latent = stats.norm(shift * (begun < time)[:, None] + np.sqrt(share) * u, np.sqrt(1 - share))
            return latent.cdf(cuts[int(score) - 1]) - latent.cdf(cuts[int(score) - 2])

        lasting = np.prod([chance(*scan) for scan in scans[["time", "value"]].to_numpy()], axis=0) * stats.norm.pdf(u)
        self.with_scan = lambda time, score: self.tests * (lasting * chance(time, score)).sum(axis=1) * (u[1] - u[0])
        self.weights = self.tests * lasting.sum(axis=1) * (u[1] - u[0])


def step(time):
    return round(time / STEP)


@pytest.mark.parametrize("sensitivity", [0.75, 1])
def test_the_likelihood_equals_brute_force(sensitivity):
    fit, cohort = fitted(sensitivity), cohort_of(sensitivity=sensitivity)
    people = cohort.take(cohort.outcomes.reset_index(drop=True).groupby(["cause", "left"]).head(1).index)
    assert set(people.outcomes["cause"]) == {"none", "progression", "death"} and len(people) >= 8
    expected = 0
    for row, (cause, end) in enumerate(people.outcomes[["cause", "end"]].to_numpy()):
        man = BruteForce(fit, people.history(), row, end if cause == "progression" else np.inf)
        death = man.hazard(1, np.array([end]))[0] if cause == "death" else 1
        expected += np.log(man.weights @ man.onset @ (man.density * man.alive[step(end)] * death))
    groups = [Group(np.arange(len(people)), fit.structure.rule(512, 5))]
    (everyone,) = Likelihood(fit.structure, people, 4)
    found = everyone.scores(fit.parameters, groups, None, False)
    assert found.log_likelihood.sum() + found.constant == pytest.approx(expected, abs=0.002)


@pytest.mark.parametrize("sensitivity", [0.75, 1])
def test_risks_and_the_chances_of_scores_equal_brute_force(sensitivity):
    fit, cohort, now, horizon = fitted(sensitivity), cohort_of(sensitivity=sensitivity), 4.75, 1.5
    history = cohort.history(now, cohort.at_risk(now)[:5])
    risks = fit.predict(history, [0, horizon], bands=False)["risk"].to_numpy().reshape(5, 2, 2)
    times = np.array([0.5, 2.5, 3, now, now + horizon])
    curves, chances = fit.curves(history, times), fit.score_chances(history, "mri")
    before, ahead = np.r_[TIMES, np.inf] < now, slice(step(now), step(now + horizon))
    for row in range(5):
        man = BruteForce(fit, history, row)
        density = man.density * man.alive[step(now)]
        onset = man.onset @ density
        total = man.weights @ onset
        posterior = man.weights * onset / total
        np.testing.assert_allclose(curves[row], np.r_[0, posterior.cumsum()][list(map(step, times))], atol=0.002)
        both_ahead = man.free[ahead] * man.alive[ahead] * man.density * man.weights[-1] * STEP / total
        later = [(man.hazard(c, TIMES[ahead]) * both_ahead).sum() for c in (0, 1)]
        undetected = posterior[before].sum()
        np.testing.assert_allclose(risks[row], [[undetected, 0], [undetected + later[0], later[1]]], atol=0.002)
        joint = np.array([man.with_scan(now, score) * onset for score in (2, 3, 4)])
        expected = np.array([joint[:, state].sum(axis=1) / joint[:, state].sum() for state in (~before, before)])
        np.testing.assert_allclose(chances[row], expected, atol=0.002)


def test_scores_are_the_slopes_of_the_likelihood():
    likelihood = Likelihood(fitted().structure, cohort_of().take(np.arange(40)), 2)
    objective = PenalisedLikelihood(likelihood, all_parameters(likelihood, refit=False), np.full(40, 512))
    position = np.random.default_rng(1).normal(0, 0.3, objective.coordinates.size)
    slopes = [
        (objective(position + move, None, False).value - objective(position - move, None, False).value) / 2e-3
        for move in 1e-3 * np.eye(len(position))
    ]
    for each in (False, True):
        np.testing.assert_allclose(objective(position, None, each).gradient, slopes, atol=0.02)


def test_the_accuracy_of_scans_is_recovered_and_reported():
    table = fitted().summary.table().set_index("term")
    for term, true in {"shift": 1.2, "lasting share": 0.36, "cut 2|3": 0, "cut 3|4": 0.9, "sensitivity": 0.75}.items():
        assert abs(table.loc[term, "estimate"] - true) < 3 * table.loc[term, "se"] < 0.35
    assert fitted().summary.sensitivity == table.loc["sensitivity", "estimate"]
    assert fitted().summary.sensitivity_range == (0.65, 0.85)


def test_another_sensitivity_gives_the_risks_of_a_refit_at_it():
    cohort = cohort_of()
    history = cohort.history(3.5, cohort.at_risk(3.5))
    refit = fit_model(SPEC, replace(cohort, sensitivity=Sensitivity(mean=0.65)))
    usual, moved, exact = (one.curves(history, [4.0]) for one in (fitted(), fitted().at_sensitivity(0.65), refit))
    assert np.abs(moved - exact).mean() < 0.1 * np.abs(usual - exact).mean()


def test_bands_carry_the_doubt_about_the_sensitivity_and_survive_saving():
    fit, cohort = fitted(), cohort_of()
    history = cohort.history(3.0, cohort.at_risk(3.0)[:20])
    sure = fit.model_copy(update={"detection_draws": None})
    wide, narrow, saved = (one.predict(history, [0.0]) for one in (fit, sure, fit_from_bytes(fit_to_bytes(fit))))
    assert (wide["upper"] - wide["lower"]).mean() > 1.1 * (narrow["upper"] - narrow["lower"]).mean()
    pd.testing.assert_frame_equal(saved, wide)


def test_a_stable_lesion_is_not_fresh_evidence_at_every_scan():
    def undetected(scores):
        scans = pd.DataFrame({"row": 0, "time": [0.0, 1, 2], "marker": "mri", "value": scores, "limit": 0})
        return fitted().curves(History.of(pd.DataFrame(index=[0]), 2.0, None, scans).with_biopsies([], []), [2.0])

    assert undetected([2.0, 2, 2]) < undetected([4.0, 4, 4]) < undetected([2.0, 4, 4])
    assert undetected([2.0, 5, 5]) == undetected([1.0, 4, 4])
    with pytest.raises(DataError, match="knows only the scores"):
        undetected([2.0, 2, 9])


def test_few_scans_are_refused_unless_the_published_accuracy_is_asked_for():
    cohort = cohort_of()
    values = cohort.measurements
    few = replace(cohort, measurements=values[(values["marker"] != "mri") | (values["subject"] < 30)])
    with pytest.raises(DataError, match="imaging_accuracy"):
        fit_model(SPEC, few)
    fit = fit_model(SPEC.model_copy(update={"imaging_accuracy": "pooled"}), few)
    assert fit.imaging_of("mri").scores == ((1, 2, 3), (4, 5))
    assert any("59% of scans after" in note and "25%" in note and "published" in note for note in fit.summary.notes)
    with pytest.raises(SpecError, match="different values"):
        fit_model(SPEC, replace(cohort, measurements=values.assign(value=values["value"] + values.index / 1e4)))
