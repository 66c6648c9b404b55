"""What a scan of one patient today could change."""

from dataclasses import replace

import numpy as np
import pandas as pd

from cohortwatch.base import DAYS
from cohortwatch.clinic.assessment import Assessment
from cohortwatch.models.contract import ReadsScans
from cohortwatch.models.imaging import REPEAT_DAYS
from cohortwatch.schedules.cohort import next_biopsies
from cohortwatch.schedules.protocols import biopsies_due


def scan_of(assessment: Assessment) -> str | None:
    """The name of the scan: the one that the schedules count on, else the model's, else the protocol's."""
    if assessment.planning and assessment.planning.imaging:
        return assessment.planning.imaging.marker
    read = assessment.fit.spec.imaging if assessment.fit else ()
    rule = assessment.protocol and assessment.protocol.imaging
    return next(iter(read), rule.marker if rule else None)


def can_foresee_scan(assessment: Assessment) -> bool:
    return assessment.looks_ahead and isinstance(assessment.fit, ReadsScans) and bool(assessment.fit.spec.imaging)


def scanned_lately(assessment: Assessment) -> bool:
    """A scan today would then be a repeat, whose score is far more like the last than the model's next scan is.

    A model that learned no limit for repeats from a cohort goes by the usual one.
    """
    patient, name, fit = assessment.patient, scan_of(assessment), assessment.fit
    assert name and isinstance(fit, ReadsScans)
    within = fit.imaging_of(name).repeat_within or REPEAT_DAYS / DAYS[patient.about.time_unit]
    return bool(patient.now - patient.values(name)["time"].max() < within)


def under_each_score(assessment: Assessment) -> pd.DataFrame:
    """A line for each score that a scan today could give, lowest first.

    `score`; the `group` of scores that the model cannot tell apart, and that group's `chance`;
    `positive_today`, that a biopsy would then be positive; the headline `risk`; `due`, the next biopsy,
    personalised where there is a schedule; `protocol_due`; and whether a biopsy `follows`: it is due now, or
    within the worklist's notice.
    """
    patient, model, name, fit = assessment.patient, assessment.model, scan_of(assessment), assessment.fit
    assert model and name and isinstance(fit, ReadsScans)
    groups = fit.imaging_of(name).scores
    scores = np.concatenate(groups).astype(float)
    copies = patient.history.take(np.zeros(len(scores), dtype=int))
    supposed = replace(copies, rows=copies.rows.assign(id=scores.astype(str))).after_value(name, scores, patient.now)
    risks = model.risks(supposed, [0.0, assessment.ahead])
    progressed, risk = risks.loc[risks["outcome"] == patient.cohort.event, "risk"].to_numpy().reshape(-1, 2).T

    so_far = assessment.risk(0.0)["risk"]
    by_group = np.array([1 - so_far, so_far]) @ fit.score_chances(patient.history, name)[0]
    group = np.repeat(np.arange(len(groups)), [len(one) for one in groups])

    protocol_due = np.full(len(scores), np.inf)
    if assessment.protocol and assessment.protocol.has_biopsies:
        protocol_due = biopsies_due(assessment.protocol, supposed)["due"].to_numpy()
    due = protocol_due
    if assessment.planning and assessment.scheduled:
        due = next_biopsies(fit, supposed, assessment.planning)["due"].to_numpy()  # type: ignore[arg-type]
    notice = assessment.rules.notice_days / DAYS[patient.about.time_unit]
    table = {
        "score": scores,
        "group": group,
        "chance": by_group[group],
        "positive_today": model.fit.summary.sensitivity * progressed,
        "risk": risk,
        "due": np.maximum(due, patient.now),
        "protocol_due": np.maximum(protocol_due, patient.now),
        "follows": due <= patient.now + notice,
    }
    return pd.DataFrame(table)
