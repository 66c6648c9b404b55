"""PRIAS, the international study of active surveillance for prostate cancer: its markers, protocol and model."""

from typing import Any

from cohortwatch.paths import ROOT
from cohortwatch.presets.mri import LOWEST_POSITIVE

PARAMETERS = ROOT / "data" / "prias_parameters.json"
CREDIT = "The PRIAS model of Tomer and colleagues (Statistics in Medicine, 2022), fitted to 7,813 men."
BORROWED = (
    "Its baseline risk is that of PRIAS, and was miscalibrated in most other centres. Check its calibration on this "
    "cohort, or recalibrate it, before relying on its risks.",
    "Its bands show the uncertainty about the patient only, not about the model.",
)
AGE_MEAN, AGE_SD = 65.67, 6.82

_PSA_TREND = "ns(time, df=3)"
MARKERS: dict[str, dict[str, Any]] = {
    "psa": {
        "transform": "log2p1",
        "distribution": "t",
        "fixed": _PSA_TREND,
        "random": _PSA_TREND,
        "association": ("value", "slope"),
    },
    "dre": {"distribution": "binary"},
}

_VISITS = {
    "psa": {"times": [quarter / 4 for quarter in range(9)], "then_every": 0.5},
    "dre": {"times": [0], "then_every": 0.5},
}
PROTOCOL: dict[str, Any] = {
    "name": "PRIAS",
    "visits": _VISITS,
    "biopsies": {"times": [1, 4, 7, 10], "then_every": 5},
    "doubling": {"marker": "psa", "within": 10},
    "minimum_gap": 1,
}
ANNUAL_PROTOCOL: dict[str, Any] = {"name": "Annual", "visits": _VISITS, "biopsies": {"then_every": 1}, "minimum_gap": 1}

_YEARLY_MRI = {"marker": "mri", "scans": {"then_every": 1}, "suspicious": LOWEST_POSITIVE}
# The scan, and no longer the doubling time, decides on a biopsy between the fixed ones.
MRI_PROTOCOL: dict[str, Any] = PROTOCOL | {"name": "PRIAS with MRI", "doubling": None, "imaging": _YEARLY_MRI}
MRI_LED_PROTOCOL: dict[str, Any] = {"name": "MRI-led", "visits": _VISITS, "imaging": _YEARLY_MRI, "minimum_gap": 1}
