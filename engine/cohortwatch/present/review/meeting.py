"""What a meeting sees of the worklist: a narrow list, and one patient beside it."""

from dataclasses import replace

import pandas as pd

from cohortwatch.clinic.assessment import Assessment
from cohortwatch.clinic.review import Review
from cohortwatch.clinic.worklist import REASONS
from cohortwatch.cohort.records import Records
from cohortwatch.present.patient.markers import main_markers, marker_charts
from cohortwatch.present.patient.summary import summary_section
from cohortwatch.present.review.sections import (
    NO_RISK,
    held_back_table,
    still_over_table,
    unscored_table,
    worklist_table,
)
from cohortwatch.present.section import Headline, Section, Table
from cohortwatch.words import day, percent_band

DONE = "Done"
UNSCORED = "no-risk"
REASON_COLUMNS = ("Attention", "Held back", NO_RISK)
CHART_HEIGHT = 130
MOST_DECISIONS = 3


def meeting_lists(review: Review, records: Records) -> dict[str, Table]:
    """The lists that can be worked through, by id; none is empty."""
    shown = review.reasons[review.reasons["held"] == ""]
    whole = worklist_table(review, records, shown, "Needing attention")
    lists = {"all": whole}
    if shown["reason"].nunique() > 1:
        for reason in REASONS:
            keys = whole.frame.index[whole.frame.index.isin(shown.loc[shown["reason"] == reason, "id"])]
            table = replace(whole, title=reason, frame=whole.frame.loc[keys], patients=list(keys))
            lists[reason.lower().replace(" ", "-")] = table
    lists |= {"held": held_back_table(review, records), "over": still_over_table(review, records)}
    lists[UNSCORED] = unscored_table(review, records)
    return {id: table for id, table in lists.items() if len(table.frame)}


def narrow(table: Table, review: Review) -> Table:
    """What fits beside a patient: who, the risk, the first reason and whether this review has decided."""
    frame = table.frame[table.frame.columns.intersection(["Patient", "Risk", *REASON_COLUMNS], sort=False)]
    done = pd.Series(frame.index.isin(review.decided), frame.index, name=DONE).map({True: "✓", False: ""})
    return replace(table, frame=pd.concat([done, frame], axis=1))


def patient_beside(assessment: Assessment, review: Review) -> Section:
    """The top of the Patient page. A closed review shows the risk that its meeting saw, and no advice."""
    section, key = summary_section(assessment), assessment.patient.key
    charts = marker_charts(assessment, main_markers(assessment)[:2])
    charts = [replace(one, text="", chart=one.chart.properties(height=CHART_HEIGHT)) for one in charts]
    figures = section.figures
    if review.closed:
        scores = review.scores.loc[review.scores["id"] == key, ["risk", "lower", "upper"]].to_numpy(float)
        figures = [Headline("Risk at that review", percent_band(*limits)) for limits in scores]
    # What holds for everyone is said once, at the top of the review.
    warnings = [warning for warning in section.warnings if warning not in review.totals.cautions]
    return replace(section, title="", warnings=warnings, figures=figures, charts=charts)


def decisions_so_far(review: Review, patient: str) -> list[str]:
    """Newest first."""
    own = review.decisions[review.decisions["id"] == patient]
    return [
        f"{day(one.made_at)}, {one.decided_by}: {one.action}"
        + ("." if pd.isna(one.deferred_until) else f", deferred until {day(one.deferred_until)}.")
        + f" {one.note}".rstrip()
        for one in own.iloc[::-1].head(MOST_DECISIONS).itertuples()
    ]
