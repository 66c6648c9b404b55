"""Scoring a risk table by the path that a validation takes."""

from cohortwatch.validation.sample import samples_at, windows_of
from cohortwatch.validation.scoring import metrics_table


def sample_of(risks, cohort):
    (sample,) = samples_at(risks, cohort, windows_of(risks))
    return sample


def score(risks, cohort):
    windows = windows_of(risks)
    return metrics_table(windows, samples_at(risks, cohort, windows))
