"""How well screening sorts people, and how models differ. The models of one table share their people."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import pandas as pd

from cohortwatch.cohort.cohort import NO_EVENT
from cohortwatch.validation import metrics
from cohortwatch.validation.calibration import hosmer_lemeshow
from cohortwatch.validation.ipcw import known_status
from cohortwatch.validation.screening import Alarms, Rule, Screening

MOST_ROC_POINTS = 200
ADDED_COLUMNS = [
    *("model", "becomes", "auc_difference", "lower", "upper", "p_value"),
    *("cases_gained", "cases_lost", "false_alarms_added", "false_alarms_removed"),
]


def rates(alarms: Alarms) -> dict[str, float]:
    """`sensitivity`, `specificity` and `efficiency`, the share of everyone who is rightly flagged or not."""
    found = metrics.classification(alarms.raised.astype(float), known_status(alarms.screening.case))
    shares = {name: found[name].estimate for name in ("sensitivity", "specificity")}
    return shares | {"efficiency": 1 - found["misclassification"].estimate}


def classification_table(models: Mapping[str, Screening], rules: Iterable[Rule]) -> pd.DataFrame:
    """A line for each rule and model. `cutoff` is the one for a new person."""
    return pd.DataFrame(
        {"rule": rule.name, "model": name, "cutoff": one.cutoff(rule), **rates(one.alarms(one.cutoffs(rule)))}
        for rule in rules
        for name, one in models.items()
    )


def auc_of(screening: Screening) -> metrics.Measure:
    """Of each person's highest risk, whose ROC curve is that of the stopping rule."""
    return metrics.auc(screening.highest, known_status(screening.case))


def roc_curve(screening: Screening) -> pd.DataFrame:
    with np.errstate(invalid="ignore"):
        _, false, true = metrics.roc(screening.highest, known_status(screening.case))
    corners = np.unique(np.linspace(0, len(false) - 1, MOST_ROC_POINTS).round().astype(int))
    return pd.DataFrame({"false_positive_rate": false[corners], "sensitivity": true[corners]})


def discrimination_table(models: Mapping[str, Alarms], calibrated: Sequence[str]) -> pd.DataFrame:
    """The AUC, and its paired difference from the first model's. Those models named as `calibrated`, whose risk is of
    being a case, also get Hosmer and Lemeshow's test of the risk at the visit that decides."""
    lines, first = [], auc_of(next(iter(models.values())).screening)
    for name, alarms in models.items():
        auc, decided = auc_of(alarms.screening), ~np.isnan(alarms.risk)
        test = (np.nan, np.nan)
        if name in calibrated and decided.any():
            test = hosmer_lemeshow(alarms.risk[decided], known_status(alarms.screening.case[decided]))
        lines.append(
            (name, *auc.confidence_interval(), *(auc - first).confidence_interval(), (auc - first).p_value, *test)
        )
    columns = ["model", "auc", "lower", "upper", "difference", "difference_lower", "difference_upper", "p_value"]
    return pd.DataFrame(lines, columns=[*columns, "hosmer_lemeshow", "hosmer_lemeshow_p"])


def confusion(alarms: Alarms) -> pd.DataFrame:
    """The number of people by `actual` class and the class `called`."""
    names = [NO_EVENT, *alarms.screening.target.events]
    counts = np.bincount(alarms.screening.actual * len(names) + alarms.called, minlength=len(names) ** 2)
    return pd.DataFrame({"actual": np.repeat(names, len(names)), "called": names * len(names), "people": counts})


def changes_table(models: Mapping[str, Alarms], pairs: Iterable[tuple[str, str]]) -> pd.DataFrame:
    """What changes when the first model of each pair becomes the second: the AUC, and who is flagged."""
    lines = []
    for pair in pairs:
        old, new = (models[name] for name in pair)
        change, case = auc_of(new.screening) - auc_of(old.screening), old.screening.case
        moves = (new.raised & ~old.raised, old.raised & ~new.raised)
        counts = [int((move & group).sum()) for group in (case, ~case) for move in moves]
        lines.append((*pair, *change.confidence_interval(), change.p_value, *counts))
    return pd.DataFrame(lines, columns=ADDED_COLUMNS)


def reclassified(old: Alarms, new: Alarms) -> pd.DataFrame:
    """`id`, `actual`, and the class called `before` and `after`, of those for whom it changes."""
    table = old.table()[["id", "actual", "called"]].rename(columns={"called": "before"})
    return table.assign(after=new.table()["called"])[old.called != new.called]
