"""What can be asked of validated risks, whether of one model or of several side by side."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import altair as alt
import numpy as np
import pandas as pd

from cohortwatch.api.altair_charts import self_contained
from cohortwatch.api.settings import numbers
from cohortwatch.cohort.groups import groups_of, is_split_in_thirds
from cohortwatch.errors import SpecError, listing
from cohortwatch.present.accuracy import charts
from cohortwatch.present.accuracy.summary import default_window, stacked, window_title
from cohortwatch.validation import metrics as measures
from cohortwatch.validation.comparing import Comparison
from cohortwatch.validation.folds import MOST_SITES
from cohortwatch.validation.sample import LandmarkWindow
from cohortwatch.validation.sites import site_tables

_LIMITS = ["estimate", "lower", "upper"]


@dataclass(frozen=True, eq=False, repr=False)
class Accuracy:
    """Each table covers every time that was validated, unless `as_of` or `horizon` picks among them."""

    def comparison(self) -> Comparison:
        raise NotImplementedError

    @cached_property
    def _compared(self) -> Comparison:
        return self.comparison()

    def __getstate__(self) -> dict[str, Any]:
        """Without what is only cached, some of which cannot be pickled."""
        return {one.name: getattr(self, one.name) for one in fields(self)}

    def differences(self, as_of: float | None = None, horizon: float | None = None) -> pd.DataFrame:
        """The first model's AUC, Brier score and C-index less each `other`'s, paired, with limits and `p`."""
        if len(self._compared.given) < 2:
            raise SpecError("A difference takes two models. Put them side by side with cohortwatch.compare.")
        return self._by_window(self._compared.differences, as_of, horizon)

    def decision_curves(
        self, thresholds: Any = None, as_of: float | None = None, horizon: float | None = None
    ) -> pd.DataFrame:
        """`net_benefit` with 95% limits by `model` and `threshold`, beside acting for everyone and for nobody."""
        if self._compared.cohort.question.sampling != "cohort":
            raise SpecError("Net benefit depends on how common the event is, which a case-control sample hides.")
        at = None if thresholds is None else np.array(_shares(thresholds, "thresholds"))
        return self._by_window(lambda window: self._compared.decision_curves(window, at, bands=True), as_of, horizon)

    def classification(self, cutoff: float, as_of: float | None = None, horizon: float | None = None) -> pd.DataFrame:
        """Sensitivity, specificity and predictive values of flagging a risk at or above `cutoff`."""
        (share,) = _shares([cutoff], "cutoff")

        def table(window: LandmarkWindow) -> pd.DataFrame:
            lines = [
                (name, metric, *found.confidence_interval())
                for name, sample in self._compared.risk_samples(window).items()
                for metric, found in measures.classification(sample.risk, sample.weights, share).items()
            ]
            return pd.DataFrame(lines, columns=["model", "metric", *_LIMITS])

        return self._by_window(table, as_of, horizon)

    def subgroups(self, by: str, as_of: float | None = None, horizon: float | None = None) -> pd.DataFrame:
        """The metrics within each `group` of "site" or a covariate. A number is split into thirds."""
        return self._by_window(lambda window: self._compared.by_group(window, by), as_of, horizon)

    def pooled(self, by: str = "site", as_of: float | None = None, horizon: float | None = None) -> pd.DataFrame:
        """The groups' metrics in a random-effects meta-analysis, with their heterogeneity."""
        if is_split_in_thirds(self._compared.cohort, by):
            raise SpecError(
                f"'{by}' is a quantity, and its thirds are no sample of centres to pool. If its numbers stand for "
                f'centres, load the cohort with site="{by}" and call pooled().'
            )
        groups = groups_of(self._compared.cohort, by, MOST_SITES)

        def table(window: LandmarkWindow) -> pd.DataFrame:
            samples = self._compared.risk_samples(window).items()
            return pd.concat(site_tables([window], [one], groups)["pooled"].assign(model=name) for name, one in samples)

        return self._by_window(table, as_of, horizon)

    def _accuracy_charts(self, as_of: float | None, horizon: float | None) -> dict[str, alt.TopLevelMixin]:
        comparison, window = self._compared, self._window(as_of, horizon)
        models = comparison.validations
        drawn = {"ROC curve": charts.roc(stacked(models, "roc", window), list(models))}
        risks = {name: one for name, one in models.items() if not one.ranks_only}
        if risks and comparison.cohort.question.sampling == "cohort":
            groups, curves = (stacked(risks, table, window) for table in ("calibration", "calibration_curve"))
            drawn["Calibration"] = charts.calibration(groups, curves, list(risks), "risk")
            benefit = comparison.decision_curves(window)
            drawn["Net benefit"] = charts.decision_curves(benefit, list(benefit["model"].unique()))
        return {title: self_contained(chart) for title, chart in drawn.items()}

    def _window(self, as_of: float | None, horizon: float | None) -> LandmarkWindow:
        first = next(iter(self._compared.given.values()))
        return default_window(first, None, self._windows(as_of, horizon))

    def _windows(self, as_of: float | None, horizon: float | None) -> list[LandmarkWindow]:
        windows = self._compared.windows
        for name, wanted in (("as_of", as_of), ("horizon", horizon)):
            if wanted is not None:
                windows = [one for one in windows if np.isclose(getattr(one, name), numbers(wanted, name)).any()]
        if not windows:
            unit = self._compared.cohort.about.time_unit
            known = listing([window_title(one, unit) for one in self._compared.windows], 20) or "none in common"
            raise SpecError(f"No risks were scored at that `as_of` and `horizon`. They were at: {known}.")
        return windows

    def _by_window(
        self, table: Callable[[LandmarkWindow], pd.DataFrame], as_of: float | None, horizon: float | None
    ) -> pd.DataFrame:
        windows = [window for window in self._windows(as_of, horizon) if self._compared.can_judge(window)]
        if not windows:
            raise SpecError("Nobody is followed for long enough to judge those risks. Choose an earlier time.")
        whole = pd.concat([table(window).assign(**window._asdict()) for window in windows], ignore_index=True)
        leading = [name for name in ("model", "group", "as_of", "horizon") if name in whole]
        return whole[[*leading, *whole.columns.drop(leading)]]


def _shares(values: Any, name: str) -> list[float]:
    shares = numbers(values, name)
    if not shares or max(shares) >= 1:
        raise SpecError(f"`{name}` takes risks from 0 to below 1, such as 0.1 for 10%.")
    return shares
