"""Risks computed elsewhere, scored as our own are."""

from dataclasses import replace

import numpy as np
import pandas as pd

from cohortwatch.cohort.cohort import Cohort
from cohortwatch.cohort.ids import known_spellings
from cohortwatch.cohort.time_scale import check_times
from cohortwatch.errors import DataError, SpecError, listing, people
from cohortwatch.formula.expressions import code
from cohortwatch.models.contract import RISK_COLUMNS
from cohortwatch.validation.result import GIVEN, Validation
from cohortwatch.validation.sample import LandmarkWindow, ScoredSample, samples_at, windows_of
from cohortwatch.validation.scoring import certainty_notes, curve_tables, metrics_table

MOST_WINDOWS = 200


def score_given(
    table: pd.DataFrame,
    cohort: Cohort,
    as_of: float | None = None,
    horizon: float | None = None,
    ranks_only: bool = False,
) -> Validation:
    """`table` has the hospital's `id` and `risk`, and any of `as_of`, `horizon` and `outcome`, as numbers or text.

    A risk is that of the event within `horizon` of `as_of`, given none by then. With `ranks_only` it is a score on
    any scale, higher for a higher risk, and only discrimination is measured.
    """
    check_times(cohort)
    risks, strangers = _risk_table(table, cohort, as_of, horizon)
    if ranks_only:
        risks["risk"] = risks["risk"].rank() / (len(risks) + 1)
    elif len(wrong := risks.loc[(risks["risk"] < 0) | (risks["risk"] > 1), "risk"]):
        raise DataError(
            f"A risk lies between 0 and 1, but one is {wrong.iloc[0]:g}. Divide percentages by 100; or, for a score "
            "on another scale, ask for it to be judged by its ranks only."
        )
    if len(windows := windows_of(risks.sort_values(["as_of", "horizon"]))) > MOST_WINDOWS:
        raise DataError(
            f"The risks are for {len(windows):,} pairs of `as_of` and `horizon`, over {MOST_WINDOWS}. Give everyone's "
            "risk at a few common times."
        )
    samples = samples_at(risks, cohort, windows)
    metrics = metrics_table(windows, samples, external=True)
    notes = ["These risks were computed elsewhere. If they were fitted to these people, their accuracy is flattered."]
    if strangers:
        notes.append(f"Not scored, not being in the cohort: {people(len(strangers))} ({listing(strangers)}).")
    notes += _unmatched(risks, cohort, windows, samples) + ([] if ranks_only else certainty_notes(metrics))
    if (metrics.loc[metrics["metric"] == "auc", "upper"] < 0.5).any():
        notes.append(
            "They are lower for those who had the event. If they are chances of survival, give one minus each."
        )
    validation = Validation(GIVEN, risks, risks.iloc[:0], metrics, curve_tables(windows, samples), tuple(notes))
    return replace(validation, ranks_only=True).as_far_as_it_goes() if ranks_only else validation


def _risk_table(
    table: pd.DataFrame, cohort: Cohort, as_of: float | None, horizon: float | None
) -> tuple[pd.DataFrame, list[str]]:
    """And the ids that the cohort lacks."""
    table = table.rename(columns=lambda name: str(name).strip().lower()).reset_index(drop=True)
    if not {"id", "risk"} <= set(table) or table.columns.has_duplicates:
        raise DataError(f"The risks need one column `id` and one `risk`. They have {listing(table.columns, 20)}.")
    if "outcome" in table:
        if not (own := table["outcome"].map(code) == code(cohort.event)).any():
            raise DataError(f"No risk is of '{cohort.event}'. Correct the column `outcome`, or leave it out.")
        table = table[own]
    given = {"as_of": as_of, "horizon": horizon}
    if both := [name for name, value in given.items() if value is not None and name in table]:
        raise SpecError(f"The risks have a column `{both[0]}`, so it cannot be given as well. Keep one of the two.")
    if horizon is None and "horizon" not in table and cohort.timed:
        raise SpecError("Say how far the risks look ahead, in a column `horizon` or as an argument.")
    table = table.assign(**{name: value for name, value in given.items() if name not in table})
    numbers = {name: _numbers(table[name], name) for name in ("as_of", "horizon", "risk")}
    ids, strangers = _ids(table["id"], cohort)
    risks = pd.DataFrame(numbers | {"id": ids, "outcome": cohort.event}).dropna(subset="id")
    risks = risks.fillna({"as_of": 0.0} if as_of is None and risks["as_of"].isna().all() else {}).dropna(subset="risk")
    if risks.empty or not (risks["as_of"] >= 0).all() or (risks["horizon"] <= 0).any():
        raise DataError("There must be risks, each with an `as_of` from 0 on and a `horizon` above 0. Correct them.")
    if (twice := risks.duplicated(["id", "as_of", "horizon"])).any():
        labels = cohort.people["label"][risks["id"][twice].unique()]
        raise DataError(f"There are two risks for one time and horizon, for {listing(labels)}. Keep one.")
    return risks.reindex(columns=RISK_COLUMNS).reset_index(drop=True), strangers


def _numbers(cells: pd.Series, name: str) -> pd.Series:
    blank = cells.isna() | cells.astype(str).str.strip().isin(("", "NA", "NaN"))
    values = pd.to_numeric(cells.astype(object).mask(blank), errors="coerce").astype(float)
    if len(wrong := cells[~blank & ~np.isfinite(values)]):
        raise DataError(f"The column `{name}` has '{wrong.iloc[0]}', which is no number. Correct it.")
    return values


def _ids(given: pd.Series, cohort: Cohort) -> tuple[pd.Series, list[str]]:
    """Each line's person, and the ids that are nobody's. A file may also cover people who are not eligible."""
    labels = given.astype(object).map(lambda label: label.strip() if isinstance(label, str) else code(label))
    by_label = pd.Series(cohort.ids, cohort.people["label"].to_numpy())
    spellings = known_spellings(labels.unique(), by_label.index)
    ids = labels.map(lambda label: spellings.get(label, label)).map(by_label)
    strangers = list(labels[ids.isna()].unique())
    if ids.nunique() <= min(len(strangers), len(cohort) / 2):
        raise DataError(
            f"The cohort has nobody with the id {listing(strangers)}. Check that the ids are the hospital's."
        )
    return ids, strangers


def _unmatched(
    risks: pd.DataFrame, cohort: Cohort, windows: list[LandmarkWindow], samples: list[ScoredSample]
) -> list[str]:
    notes = []
    for window, sample in zip(windows, samples, strict=True):
        when, at_risk = f"{window.as_of:g} {cohort.about.time_unit}", cohort.at_risk(window.as_of)
        if lacking := len(at_risk) - len(sample):
            notes.append(f"Not scored at {when}, having no risk: {people(lacking)}.")
        if gone := (~window.lines_of(risks)["id"].isin(at_risk)).sum():
            notes.append(f"Not scored at {when}, being no longer at risk: {people(gone)}.")
    return list(dict.fromkeys(notes))
