import numpy as np
import pytest

from cohortwatch.cohort.asking import ask
from cohortwatch.cohort.records import Metadata, make_records
from cohortwatch.demos.trials import FORMULA, QUESTIONS
from cohortwatch.models.baseline.spec import CoxSpec
from cohortwatch.models.registry import fit_model
from cohortwatch.studies.trials_cohort import FACTORS, STUDIES, simulate


def test_a_cox_model_recovers_the_published_hazard_ratios():
    men = simulate({"A": 30_000})
    fit = fit_model(CoxSpec(covariates=FORMULA), ask(make_records(Metadata(), men), QUESTIONS["any"]))
    table = fit.summary.table().set_index("term").loc[list(FACTORS)]
    assert (abs(table["estimate"] - np.log(STUDIES["A"].ratios)) < 3 * table["se"]).all()
    assert (men.loc[men["status"] != "none", "status"] == "ungraded").mean() == pytest.approx(0.53, abs=0.03)
