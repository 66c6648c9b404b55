from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from cohortwatch.models.contract import Z95
from cohortwatch.validation import metrics
from cohortwatch.validation.calibration import calibration_slope
from cohortwatch.validation.incidence import cumulative_incidence
from cohortwatch.validation.ipcw import known_status
from cohortwatch.validation.sample import LandmarkWindow, samples_at
from cohortwatch.validation.scoring import measure, metrics_table

DATA = pd.read_csv(Path(__file__).parent / "peer" / "data.csv")
R = pd.read_csv(Path(__file__).parent / "peer" / "results.csv", index_col="name")


def agrees(found, name, se_tolerance):
    assert found.estimate == pytest.approx(R.loc[name, "estimate"], rel=1e-6)
    assert found.se == pytest.approx(R.loc[name, "se"], rel=se_tolerance)


def test_censored_measures_with_ties_and_a_competing_event(exact_cohort, risks_of):
    cohort = exact_cohort(DATA["time"], DATA["status"])
    window = [LandmarkWindow(0, 5)]
    samples = [samples_at(risks_of(cohort, DATA[name].to_numpy(), 0, 5), cohort, window) for name in "ab"]
    reported = metrics_table(window, samples[0]).set_index("metric")["estimate"]
    shown = ["auc", "brier", "c_index"]
    assert reported[shown].tolist() == pytest.approx(R.loc[shown, "estimate"].tolist(), rel=1e-6)
    a, b = (measure(sample) for (sample,) in samples)
    # riskRegression divides the influences' sum of squares by n - 1.
    for name in ("auc", "brier"):
        agrees(a[name], name, 0.01)
        agrees(a[name] - b[name], f"{name} difference", 0.01)
    agrees(a["c_index"], "c_index", 1e-6)


def test_delong_and_the_slope_where_every_status_is_known():
    truth = known_status(DATA["status"] == 1)
    a, b = (metrics.auc(DATA[name].to_numpy(), truth) for name in "ab")
    agrees(a, "DeLong auc", 1e-6)
    agrees(a - b, "DeLong difference", 1e-6)
    assert calibration_slope(DATA["a"].to_numpy(), truth).estimate == pytest.approx(R.loc["slope", "estimate"])


def test_aalen_johansen_and_its_standard_error(exact_cohort):
    line = cumulative_incidence(exact_cohort(DATA["time"], DATA["status"]), [5]).iloc[0]
    value, se = R.loc["incidence"]
    spread = np.exp(Z95 * se / ((1 - value) * -np.log1p(-value)))
    assert [line["incidence"], line["upper"]] == pytest.approx([value, 1 - (1 - value) ** spread])
