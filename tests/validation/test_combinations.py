import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from cohortwatch.cohort.asking import ask
from cohortwatch.cohort.history import History
from cohortwatch.demos import colon
from cohortwatch.errors import SpecError
from cohortwatch.models.baseline.spec import CoxSpec
from cohortwatch.models.registry import fit_model
from cohortwatch.validation.combinations import accuracy_by_size, combinations
from tests.scoring import sample_of


@pytest.fixture(scope="module")
def cohort():
    return ask(colon.records(), colon.QUESTIONS["death"])


def test_each_combination_has_its_members_risk_and_survival_is_a_power_of_the_first(cohort):
    fit = fit_model(CoxSpec(covariates="I(age >= 65) + node4"), cohort)
    bins = combinations([fit], cohort)
    risk = fit.predict(History.of(bins.covariates), [5])["risk"].to_numpy()
    older, nodes = np.exp(fit.summary.table()["estimate"])
    assert bins.labels.to_numpy().tolist() == [
        [age, answer] for age in ("18 to 64", "65 to 85") for answer in ("No", "Yes")
    ]
    assert_allclose(risk[bins.member], fit.predict(cohort.history(0), [5])["risk"])
    assert_allclose(1 - risk, (1 - risk[0]) ** np.array([1, nodes, older, older * nodes]))


def test_accuracy_by_size_counts_those_classified_correctly(cohort):
    cohort = cohort.take(cohort.classes(5).notna())
    fit = fit_model(CoxSpec(covariates="node4"), cohort)
    table = accuracy_by_size(
        sample_of(fit.predict(cohort.history(0), [5]), cohort), combinations([fit], cohort).member, 0.5
    )
    counts = pd.crosstab(cohort.covariates["node4"], cohort.classes(5))
    assert_allclose(table["share"], counts.sum(axis=1) / len(cohort))
    assert_allclose(table["right"], [counts.loc[0, "none"], counts.loc[1, "death"]] / counts.sum(axis=1))


def test_a_continuous_predictor_asks_for_a_cut_point(cohort):
    with pytest.raises(SpecError, match=r"'age'.*cut-point"):
        combinations([fit_model(CoxSpec(covariates="age"), cohort)], cohort)
