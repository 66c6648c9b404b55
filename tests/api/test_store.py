"""Fitting, approving and reviewing a stored cohort from Python."""

import pandas as pd
import pytest

import cohortwatch as cw
from cohortwatch.store.database import Store

MAPPING = """[cohort]
subjects = "subjects.csv"
visits = "visits.csv"
end = "end"
outcome = "status"
events = { event = ["event"] }
no_event = ["none"]
units = { age = "%s" }
"""


@pytest.fixture
def stored(study, tmp_path, monkeypatch):
    monkeypatch.setenv("COHORTWATCH_HOME", str(tmp_path / "home"))
    study.subjects.to_csv(tmp_path / "subjects.csv", index=False)
    study.visits.to_csv(tmp_path / "visits.csv", index=False)
    (tmp_path / "mapping.toml").write_text(MAPPING % "years")
    cohort = cw.StoredCohort("study")
    cohort.load(mapping=tmp_path / "mapping.toml", cutoff="2024-01-31")
    return cohort


def test_a_model_is_fitted_approved_and_reviewed_under_the_hospitals_ids(study, stored):
    model = stored.fit(name="Age", family="cox", covariates="age", validate={"folds": 3})
    pd.testing.assert_frame_equal(model.risks, study.fit("cox").validate(folds=3).risks)
    with pytest.raises(cw.SpecError, match="No model is approved"):
        stored.model()
    stored.approve("Age", by="Dr A", note="Checked.")
    assert stored.models()[["name", "approved"]].to_numpy().tolist() == [["Age", True]]

    meeting = stored.review()
    patient = meeting.risks["id"].iloc[0]
    assert patient in set(model.cohort.ids)
    meeting.decide(int(patient), "Repeat test", by="Dr A")
    meeting.close("Dr A")
    assert meeting.decisions[["id", "action"]].to_numpy().tolist() == [[patient, "Repeat test"]]
    with pytest.raises(cw.SpecError, match="closed"):
        meeting.decide(patient, "Biopsy")
    done = {action for (action,) in Store().rows("SELECT action FROM audit")}
    assert done >= {"loaded", "fitted", "approved", "decided", "closed review"}


def test_the_approved_model_is_not_applied_to_later_data_in_another_unit(stored, tmp_path):
    stored.approve(stored.fit(family="cox", covariates="age", validate=None))
    (tmp_path / "mapping.toml").write_text(MAPPING % "months")
    stored.load(mapping=tmp_path / "mapping.toml", cutoff="2024-02-29", accept_changes=True)
    with pytest.raises(cw.DataError, match="takes 'age' in years"):
        _ = stored.review().risks
