from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from cohortwatch.models.contract import Z95
from cohortwatch.validation import metrics as measures
from cohortwatch.validation.calibration import calibration_slope
from cohortwatch.validation.incidence import cumulative_incidence
from cohortwatch.validation.ipcw import known
from cohortwatch.validation.sample import sample_of
from cohortwatch.validation.scoring import measure

DATA = pd.read_csv(Path(__file__).parent / "peer" / "data.csv")
R = pd.read_csv(Path(__file__).parent / "peer" / "results.csv", index_col="name")


def agrees(found, name, se_tolerance):
    assert found.estimate == pytest.approx(R.loc[name, "estimate"], rel=1e-6)
    assert found.se == pytest.approx(R.loc[name, "se"], rel=se_tolerance)


def test_censored_measures_with_ties_and_a_competing_event(exact_cohort, risks_of):
    cohort = exact_cohort(DATA["time"], DATA["status"])
    a, b = (measure(sample_of(risks_of(cohort, DATA[name].to_numpy(), 0, 5), cohort)) for name in "ab")
    # riskRegression divides the influences' sum of squares by n - 1.
    for name in ("auc", "brier"):
        agrees(a[name], name, 0.01)
        agrees(a[name] - b[name], f"{name} difference", 0.01)
    agrees(a["c_index"], "c_index", 1e-6)


def test_delong_and_the_slope_where_every_status_is_known():
    truth = known(DATA["status"] == 1)
    a, b = (measures.auc(DATA[name].to_numpy(), truth) for name in "ab")
    agrees(a, "DeLong auc", 1e-6)
    agrees(a - b, "DeLong difference", 1e-6)
    assert calibration_slope(DATA["a"].to_numpy(), truth).estimate == pytest.approx(R.loc["slope", "estimate"])


def test_aalen_johansen_and_its_standard_error(exact_cohort):
    line = cumulative_incidence(exact_cohort(DATA["time"], DATA["status"]), [5]).iloc[0]
    value, se = R.loc["incidence"]
    spread = np.exp(Z95 * se / ((1 - value) * -np.log1p(-value)))
    assert [line["incidence"], line["upper"]] == pytest.approx([value, 1 - (1 - value) ** spread])
