"""Three simulated prostate screening studies, shaped like PLCO, SELECT and SABOR (Gelfond et al. 2022).

From the paper: the shares with each yes/no factor, the means and SDs of age, BMI and PSA, the share of grades missing,
and the hazard ratios of the yes/no factors in the first two studies. Everything else is an assumption made here, as
listed in docs/methods/baseline-tools.md.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import expit

FACTORS = ("african_american", "family_history", "dre", "bph", "finasteride")
PSA_RATIO = 5.4
AGE_RATIO = 1.01
BMI_RATIO = 1.01
AGE_BY_PSA_RATIO = 0.86
YEARLY_LOSS = 0.015


@dataclass(frozen=True)
class Study:
    """shares, ratios: of FACTORS. age, bmi, psa: mean and SD. closes: the range of years at which follow-up stops.

    hazard: a year, for a man of 62 with a BMI of 28, a PSA of 1 ng/mL and none of the factors.
    """

    shares: tuple[float, ...]
    ratios: tuple[float, ...]
    age: tuple[float, float]
    bmi: tuple[float, float]
    psa: tuple[float, float]
    hazard: float
    closes: tuple[float, float]
    ungraded: float


STUDIES = {
    "A": Study(
        (0.041, 0.074, 0.066, 0.206, 0.05),
        (1.37, 1.43, 1.64, 0.88, 0.69),
        (62.5, 5.3),
        (27.6, 4.2),
        (1.30, 0.88),
        0.0046,
        (10, 13),
        0.53,
    ),
    "B": Study(
        (0.148, 0.167, 0.0, 0.15, 0.05),
        (1.29, 1.72, 1.64, 0.84, 0.98),
        (62.9, 6.8),
        (28.6, 4.6),
        (1.35, 0.94),
        0.0046,
        (6, 11),
        0.25,
    ),
    "C": Study(
        (0.097, 0.237, 0.165, 0.35, 0.05),
        (1.33, 1.57, 1.64, 0.86, 0.82),
        (58.7, 9.6),
        (28.2, 4.8),
        (1.16, 0.79),
        0.0075,
        (5, 14),
        0.04,
    ),
}


def simulate(sizes: dict[str, int], seed: int = 1) -> pd.DataFrame:
    """A row a man, for `make_records`. `sizes` gives the number of men in each of STUDIES."""
    rng = np.random.default_rng(seed)
    men = pd.concat(
        [_study(STUDIES[name], size, rng).assign(site=name) for name, size in sizes.items()], ignore_index=True
    )
    return men.assign(id=men["site"] + (men.index + 1).astype(str).str.zfill(5))


def _study(study: Study, size: int, rng: np.random.Generator) -> pd.DataFrame:
    men = pd.DataFrame(
        {
            "age": _within(rng.normal(*study.age, 20 * size), 55, 75)[:size].round(),
            "psa": _within(_log_normal(*study.psa, 2 * size + 20, rng), 0.1, 3.99)[:size].round(2),
            "bmi": _log_normal(*study.bmi, size, rng).round(1),
        }
    )
    men[list(FACTORS)] = factors = (rng.random((size, len(FACTORS))) < study.shares).astype(float)
    age, log_psa = men["age"].to_numpy() - 62, np.log(men["psa"].to_numpy())
    terms = np.c_[factors, log_psa, age, men["bmi"] - 28, age / 10 * log_psa]
    ratio = np.exp(terms @ np.log([*study.ratios, PSA_RATIO, AGE_RATIO, BMI_RATIO, AGE_BY_PSA_RATIO]))
    onset = rng.exponential(1 / (study.hazard * ratio))
    stop = np.minimum(rng.uniform(*study.closes, size), rng.exponential(1 / YEARLY_LOSS, size))
    high = rng.random(size) < expit(-1.5 + 0.04 * age + 0.3 * log_psa)
    grade = np.where(rng.random(size) < study.ungraded, "ungraded", np.where(high, "high", "low"))
    return men.assign(end=np.minimum(onset, stop).round(3).clip(0.001), status=np.where(onset <= stop, grade, "none"))


def _log_normal(mean: float, sd: float, size: int, rng: np.random.Generator) -> np.ndarray:
    variance = np.log1p((sd / mean) ** 2)
    return rng.lognormal(np.log(mean) - variance / 2, np.sqrt(variance), size)


def _within(values: np.ndarray, low: float, high: float) -> np.ndarray:
    return values[(low <= values) & (values <= high)]
