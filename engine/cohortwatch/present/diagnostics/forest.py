"""What a forest's trees split on."""

import numpy as np

from cohortwatch.cohort.cohort import Cohort
from cohortwatch.models.forest import ForestFit
from cohortwatch.present.section import Chart, Section
from cohortwatch.present.term_shares import share_bars


def sections(fit: ForestFit, cohort: Cohort) -> list[Section]:
    shares = np.mean([model.importance for models in fit.models for model in models], axis=0)
    chart = share_bars(dict(zip(fit.design.names, shares, strict=True)), "Share of the gain from all splits")
    text = "How much each predictor's splits separate outcomes, in sample. Predictors with many values are favoured."
    return [Section("What the forest uses", charts=[Chart("Importance", text, chart)])]
