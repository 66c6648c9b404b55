"""Cox and discriminant analysis side by side, as classifiers of who has the event by a horizon."""

from collections.abc import Mapping
from typing import Any

import altair as alt
import numpy as np
import pandas as pd
from scipy.stats import linregress

from cohortwatch.analysis.plan import METHOD_TITLES
from cohortwatch.cohort.cohort import Cohort
from cohortwatch.cohort.history import History
from cohortwatch.errors import SpecError
from cohortwatch.models.baseline.selection import term_name
from cohortwatch.present.diagnostics.lda import selection_charts
from cohortwatch.present.section import Chart, Section, Table
from cohortwatch.present.theme import HEIGHT, colour, percent_axis
from cohortwatch.validation import metrics
from cohortwatch.validation.combinations import Combinations, accuracy_by_size, combinations, kept_terms
from cohortwatch.validation.sample import LandmarkWindow, ScoredSample, in_common, samples_at
from cohortwatch.words import MISSING, duration, interval, percent

COX, LDA = "Cox model", "Discriminant analysis"
_MEASURES = {"sensitivity": "Sensitivity", "specificity": "Specificity", "mean_error": "Mean error"}


def cox_against_lda(cox: Any, lda: Any, cohort: Cohort, cutoff: float = 0.5) -> list[Section]:
    """From two runs validated within `cohort`. Someone is predicted to have the event at a risk of `cutoff` or more."""
    horizon, runs = lda.fit.spec.horizon, {COX: cox, LDA: lda}
    scored = [samples_at(run.validation.risks, cohort, [LandmarkWindow(0, horizon)])[0] for run in runs.values()]
    samples, fits = dict(zip(runs, in_common(scored), strict=True)), {name: run.fit for name, run in runs.items()}
    when, weights = f"{cohort.event} within {duration(horizon, cohort.about.time_unit)}", samples[COX].weights
    warnings = ["These figures are in sample, so they flatter both models."] * lda.validation.in_sample
    warnings += ["Too few events to tell how well either model classifies."] * (not weights.enough)
    repeated = lda.fit.spec.selection != "none" and not lda.validation.in_sample
    classifiers = Section(
        "As classifiers",
        f"Each model flags those whose risk of {when} is {cutoff:.0%} or more. "
        f"{METHOD_TITLES[lda.validation.method]}: {len(weights):,} people and {weights.events:,} events."
        + " Selection is repeated without those scored."
        * repeated,
        warnings=warnings,
        tables=[_measures(samples, cutoff)] * weights.enough + [_predictors(fits)],
        notes=[
            "Mean error is the average of the two classes' error rates.",
            *lda.fit.summary.notes,
            *lda.validation.notes,
        ],
    )
    try:
        bins = combinations(list(fits.values()), cohort)
    except SpecError as error:
        return [classifiers, Section("By combination of predictors", str(error), charts=selection_charts(lda.fit))]
    table = _combinations(bins, fits, cohort, horizon, cutoff)
    charts = [_bin_sizes(samples, bins, cutoff), *selection_charts(lda.fit)]
    text = f"The predicted risk of {when}, from the models fitted to everyone. Survival is 100% less that."
    return [classifiers, Section("By combination of predictors", text, charts=charts, tables=[table])]


def _measures(samples: Mapping[str, ScoredSample], cutoff: float) -> Table:
    found = [metrics.classification(one.risk, one.weights, cutoff) for one in samples.values()]
    rows = []
    for key, title in _MEASURES.items():
        cox, lda = (one[key] for one in found)
        rows.append([f"{title} (%)", *(_points(one) for one in (cox, lda, cox - lda))])
    cox, lda = (metrics.auc(one.risk, one.weights) for one in samples.values())
    rows.append(["AUC", *(interval(*one.confidence_interval(), 3) for one in (cox, lda, cox - lda))])
    return Table("With 95% intervals", pd.DataFrame(rows, columns=["Measure", COX, LDA, "Cox less discriminant"]))


def _points(share: metrics.Measure) -> str:
    estimate, lower, upper = share.confidence_interval()
    return interval(100 * estimate, 100 * lower, 100 * upper, 1)


def _predictors(fits: Mapping[str, Any]) -> Table:
    kept = {name: kept_terms(fit) for name, fit in fits.items()}
    terms = fits[LDA].design.terms
    columns = {name: ["Kept" if term in own else MISSING for term in terms] for name, own in kept.items()}
    return Table("Terms in each model", pd.DataFrame({"Term": map(term_name, terms)} | columns))


def _combinations(bins: Combinations, fits: Mapping[str, Any], cohort: Cohort, horizon: float, cutoff: float) -> Table:
    frame = bins.labels.rename(columns=cohort.about.axis)
    frame["People"] = np.bincount(bins.member, minlength=len(frame))
    for name, fit in fits.items():
        table = fit.predict(History.of(bins.covariates), [horizon], False)
        frame[name] = table.loc[table["outcome"] == cohort.event, "risk"].to_numpy()
    frame["Same class"] = np.where((frame[COX] >= cutoff) == (frame[LDA] >= cutoff), "Yes", "No")
    return Table("Predicted risk", frame, {COX: "percent", LDA: "percent", "People": 0})


def _bin_sizes(samples: Mapping[str, ScoredSample], bins: Combinations, cutoff: float) -> Chart:
    tables = {name: accuracy_by_size(sample, bins.member, cutoff) for name, sample in samples.items()}
    data = pd.concat(table[["share", "right"]].assign(model=name) for name, table in tables.items())
    base = alt.Chart(data, height=HEIGHT).encode(
        x=alt.X("share:Q", axis=percent_axis("Share of the cohort in the combination")),
        y=alt.Y("right:Q", axis=percent_axis("Classified correctly"), scale=alt.Scale(domain=[0, 1], clamp=True)),
        color=colour("model", list(tables)),
    )
    chart, text = (
        base.mark_point(size=70).encode(shape=alt.Shape("model:N", legend=None)),
        "Each point is a combination; small ones give the least reliable predictions.",
    )
    cox = tables[COX]
    if len(cox) > 2 and cox["share"].nunique() > 1 and cox["right"].nunique() > 1:
        line = linregress(cox["share"], cox["right"])
        chart += base.transform_regression("share", "right", groupby=["model"]).mark_line()
        text = (
            f"Each point is a combination. For the Cox model, ten points more of the cohort go with "
            f"{percent(abs(line.slope) / 10)} {'more' if line.slope > 0 else 'fewer'} classified correctly "
            f"(r = {line.rvalue:.2f}, p = {line.pvalue:.2g})."
        )
    return Chart("Accuracy against bin size", text, chart)
