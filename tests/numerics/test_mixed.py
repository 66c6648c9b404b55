"""The mixed model against a dense likelihood that shares none of its algebra."""

import numpy as np
import pytest
from scipy.linalg import block_diag
from scipy.optimize import minimize
from scipy.stats import multivariate_normal

from cohortwatch.numerics.mixed.fitting import MixedFitter, fit_mixed
from cohortwatch.numerics.mixed.sums import Unidentified
from cohortwatch.numerics.mixed.visits import MarkerValues, side_by_side

EFFECTS = np.array([[1.0, 0.1, 0.4], [0.1, 0.09, 0.0], [0.4, 0.0, 2.0]])
ERRORS = np.array([[0.25, 0.2], [0.2, 0.64]])


def simulate(people=30, missing=0.25, jitter=0.4, effects=EFFECTS, seed=0, visits=4):
    rng = np.random.default_rng(seed)
    subject = np.repeat(np.arange(people), visits)
    time = np.tile(np.arange(visits), people) + jitter * rng.random(len(subject))
    one, group = np.ones(len(time)), subject % 2
    b = rng.multivariate_normal(np.zeros(3), effects, people)[subject]
    e = rng.multivariate_normal(np.zeros(2), ERRORS, len(time))
    markers = [
        (2 + group + b[:, 0] + (0.5 + b[:, 1]) * time + e[:, 0], np.c_[one, time, group], np.c_[one, time]),
        (30 - group + b[:, 2] + e[:, 1], np.c_[one, group], one[:, None]),
    ]
    kept = rng.random((2, len(time))) >= missing
    return [MarkerValues(subject[k], time[k], y[k], x[k], z[k]) for (y, x, z), k in zip(markers, kept, strict=True)]


def only(series, wanted):
    return [MarkerValues(*(part[wanted(one.subject)] for part in vars(one).values())) for one in series]


def dense(series, effects, errors):
    """y, X, Z, V and each value's subject, with all people and markers in one matrix."""
    subject, time, y = (np.concatenate([getattr(one, name) for one in series]) for name in ("subject", "time", "y"))
    marker = np.repeat(np.arange(len(series)), [len(one.y) for one in series])
    x, z = block_diag(*(one.x for one in series)), block_diag(*(one.z for one in series))
    v = (z @ effects @ z.T + errors[marker[:, None], marker] * (time[:, None] == time)) * (subject[:, None] == subject)
    return y, x, z, v, subject


def dense_fit(series, effects, errors, restricted):
    y, x, _, v, _ = dense(series, effects, errors)
    information = x.T @ np.linalg.solve(v, x)
    beta = np.linalg.solve(information, x.T @ np.linalg.solve(v, y))
    r = y - x @ beta
    deviance = r @ np.linalg.solve(v, r) + np.linalg.slogdet(2 * np.pi * v)[1]
    return -(deviance + restricted * np.linalg.slogdet(information / (2 * np.pi))[1]) / 2, beta, information


def best_dense(series, correlated, restricted):
    def loss(theta):
        left, right = np.zeros((3, 3)), np.diag(theta[6:8])
        left[np.tril_indices(3)], right[1, 0] = theta[:6], theta[8] * correlated
        return -dense_fit(series, left @ left.T, right @ right.T, restricted)[0]

    return -minimize(loss, [1, 0, 0.3, 0, 0, 1, 0.5, 0.8, 0], tol=1e-4).fun


@pytest.mark.parametrize(
    ("correlated", "restricted", "options"),
    [
        (True, True, {}),
        (True, False, {}),
        (False, True, {}),
        (True, True, {"missing": 0, "jitter": 0, "people": 20}),
        (False, False, {"effects": np.diag([1.0, 0, 0]), "people": 16}),
    ],
)
def test_the_fit_is_the_maximum_of_the_dense_likelihood(correlated, restricted, options):
    series = simulate(**{"people": 20} | options)
    fit = fit_mixed(side_by_side(series, 20), correlated, restricted)
    value, beta, information = dense_fit(series, fit.effects, fit.errors, restricted)
    assert fit.log_likelihood == pytest.approx(value, abs=1e-8)
    assert fit.beta == pytest.approx(beta, abs=1e-8)
    assert fit.beta_covariance == pytest.approx(np.linalg.inv(information), abs=1e-8)
    assert fit.log_likelihood == pytest.approx(best_dense(series, correlated, restricted), abs=1e-5)
    assert (fit.errors[0, 1] != 0) == correlated


def test_the_posterior_is_the_conditional_normal():
    series = only(simulate(people=12), lambda subject: subject != 3)
    visits = side_by_side(series, 12)
    fit = fit_mixed(visits, correlated=True)
    found = fit.posterior(visits)
    y, x, z, v, subject = dense(series, fit.effects, fit.errors)
    for person in np.unique(subject):
        own = subject == person
        gain = fit.effects @ z[own].T @ np.linalg.inv(v[np.ix_(own, own)])
        density = multivariate_normal(x[own] @ fit.beta, v[np.ix_(own, own)]).logpdf(y[own])
        assert found.log_density[person, 0] == pytest.approx(density)
        assert found.mean[person, 0] == pytest.approx(gain @ (y[own] - x[own] @ fit.beta))
        assert found.covariance[person] == pytest.approx(fit.effects - gain @ z[own] @ fit.effects)
    assert found.log_density[3, 0] == 0
    assert found.covariance[3] == pytest.approx(fit.effects)


@pytest.mark.parametrize("options", [{}, {"missing": 0, "jitter": 0}, {"effects": np.diag([1.0, 0.001, 0.01])}])
@pytest.mark.parametrize("folds", [np.arange(30), np.arange(30) % 4 - 1])
def test_refits_equal_fits_without_the_fold(options, folds):
    series = simulate(**options)
    visits = side_by_side(series, 30)
    refits = MixedFitter(visits, True, folds=folds, start=fit_mixed(visits, True)).run()
    for fold in range(0, folds.max() + 1, 2):
        fresh = fit_mixed(side_by_side(only(series, lambda subject, fold=fold: folds[subject] != fold), 30), True)
        for name, values in vars(refits).items():
            assert values[fold] == pytest.approx(getattr(fresh, name), abs=2e-3)


def test_working_in_parts_changes_nothing(monkeypatch):
    visits, folds = side_by_side(simulate(people=200), 200), np.arange(200) % 3
    whole = MixedFitter(visits, True, folds=folds).run()
    monkeypatch.setattr("cohortwatch.numerics.mixed.sums.BLOCK", 1)
    for name, values in vars(MixedFitter(visits, True, folds=folds).run()).items():
        assert values == pytest.approx(getattr(whole, name), abs=1e-6)


def test_a_dropped_coefficient_equals_a_removed_column():
    first, second = simulate()
    held = fit_mixed(side_by_side([first, second], 30), dropped=np.arange(5) == 2)
    removed = fit_mixed(side_by_side([MarkerValues(**vars(first) | {"x": first.x[:, :2]}), second], 30))
    assert held.log_likelihood == pytest.approx(removed.log_likelihood)
    assert held.beta == pytest.approx(np.insert(removed.beta, 2, 0), abs=1e-5)


def test_a_singular_covariance_is_a_result():
    fit = fit_mixed(side_by_side(simulate(effects=np.diag([1.0, 0, 0]), people=16), 16))
    assert fit.rank == np.linalg.matrix_rank(fit.effects, tol=1e-9) < 3


def test_units_do_not_matter():
    first, second = simulate()
    days = np.array([1, 365.25])
    rescaled = MarkerValues(first.subject, first.time, 1e4 * first.y + 1e7, first.x * [*days, 1], first.z * days)
    plain, scaled = (fit_mixed(side_by_side([one, second], 30)) for one in (first, rescaled))
    assert scaled.effects[1, 1] * (365.25 / 1e4) ** 2 == pytest.approx(plain.effects[1, 1], rel=1e-4)


def test_a_marker_repeated_at_one_time_starts_another_visit():
    one = np.ones((3, 1))
    twice = MarkerValues(np.array([1, 0, 0]), np.array([0.0, 2, 2]), np.array([7.0, 8, 9]), one, one)
    visits = side_by_side([twice, MarkerValues(np.array([0]), np.array([2.0]), np.array([5.0]), one[:1], one[:1])], 2)
    assert visits.y.tolist() == [[8, 5], [9, 0], [7, 0]]


def test_a_slope_for_each_person_needs_more_than_two_equal_visits():
    with pytest.raises(Unidentified) as refusal:
        fit_mixed(side_by_side(simulate(visits=2, missing=0, jitter=0), 30))
    assert (refusal.value.part, refusal.value.marker) == ("random", 0)


def test_a_redundant_column_is_named():
    first, second = simulate()
    with pytest.raises(Unidentified) as refusal:
        fit_mixed(side_by_side([first, MarkerValues(**vars(second) | {"x": second.x[:, [0, 1, 1]]})], 30))
    assert (refusal.value.part, refusal.value.marker, refusal.value.column) == ("fixed", 1, 2)
