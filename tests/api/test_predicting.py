"""Predictions for new data, and for questions out of range."""

import numpy as np
import pandas as pd
import pytest

import cohortwatch as cw


def test_a_marker_under_another_name_or_unit_is_refused(study, joint):
    others = {
        "'y'": study.load(visits=study.visits.rename(columns={"y": "Y"})),
        "ng/L": study.load(units={"y": "ng/L"}),
        "unit seems to differ": study.load(visits=study.visits.assign(y=study.visits["y"] * 17)),
        "'age'": study.load(study.subjects.drop(columns="age")),
        "as numbers": study.load(study.subjects.assign(age=np.where(study.subjects["age"] > 60, "old", "young"))),
    }
    for said, cohort in others.items():
        with pytest.raises(cw.DataError, match=said):
            joint.predict(2, 3, cohort=cohort)
        with pytest.raises(cw.DataError, match=said):
            joint.validate(cohort)
    same = joint.predict(2, 3, cohort=study.load(units={"y": "µg/L"}), bands=False)
    pd.testing.assert_frame_equal(same, joint.predict(2, 3, bands=False))


def test_the_published_model_refuses_psa_in_another_unit(study):
    for cohort in (study.load(units={"y": "ng/L"}), study.load(visits=study.visits.assign(y=study.visits["y"] * 1000))):
        with pytest.raises(cw.DataError, match="unit"):
            cw.fit(cohort, published="prias", markers=["y"])


def test_one_persons_blank_or_new_category_does_not_stop_the_others(study, cox):
    subjects = study.subjects.copy()
    subjects.loc[0, "age"], subjects.loc[1, "arm"] = np.nan, "other"
    with pytest.warns(cw.CohortwatchWarning, match="2 people"):
        risks = cox.predict(0, 3, cohort=study.load(subjects)).set_index("id")["risk"]
    assert list(risks.index[risks.isna()]) == ["1", "2"]
    np.testing.assert_allclose(risks.dropna(), cox.predict(0, 3).set_index("id")["risk"].drop(["1", "2"]))


def test_a_new_patient_needs_no_status_or_end_and_has_a_risk_at_the_last_visit(study, joint):
    known = study.subjects.loc[study.subjects["end"] > 3, "id"].iloc[0]
    visits = study.visits[(study.visits["id"] == known) & (study.visits["time"] <= 2)]
    new = cw.load(subjects=study.subjects.loc[study.subjects["id"] == known, ["id", "age"]], visits=visits)
    for as_of, same_as in ((None, 2), (2, 2), (2.5, 2.5)):
        pd.testing.assert_frame_equal(joint.predict(as_of, 3, cohort=new), joint.predict(same_as, 3, ids=known))
    with pytest.raises(cw.SpecError, match="no outcomes"):
        cw.fit(new, family="cox")


def test_someone_without_an_event_has_a_risk_on_the_day_last_seen(study, cox):
    last = study.subjects.query("status == 'none'").set_index("id")["end"].nsmallest(3)
    risks = cox.predict(last, 1)
    assert risks["as_of"].tolist() == last.tolist()
    assert risks["risk"].between(0, 1).all()


@pytest.mark.parametrize("family", ["cox", "joint"])
def test_a_risk_is_never_given_for_another_horizon_than_was_asked(family, request):
    model = request.getfixturevalue(family)
    for as_of, horizon in ((2, 100), (2, -1), (-1, 1), (50, 1)):
        with pytest.raises(cw.SpecError, match=r"horizon|as_of"):
            model.predict(as_of, horizon)
    with pytest.warns(cw.CohortwatchWarning, match="follow-up"):
        risks = model.predict(2, [1, 7], bands=False)
    assert risks["risk"].isna().tolist() == (risks["horizon"] == 7).tolist()


def test_a_model_of_a_class_says_nothing_after_its_horizon(study):
    with pytest.raises(cw.SpecError, match="horizon, 4"):
        study.fit("lda", horizon=4).predict(as_of=5)


def test_a_saved_model_predicts_without_its_cohort(study, joint, tmp_path):
    joint.save(tmp_path / "model.npz")
    saved = cw.load_model(tmp_path / "model.npz")
    pd.testing.assert_frame_equal(saved.predict(2, 3, cohort=study.load()), joint.predict(2, 3))
    pd.testing.assert_frame_equal(saved.summary().table, joint.summary().table)
    with pytest.raises(cw.SpecError, match="follow-up"):
        saved.predict(2, 100, cohort=study.load())
    with pytest.raises(cw.SpecError, match="holds no patients"):
        saved.predict(2, 3)
    (tmp_path / "other.npz").write_text("no model")
    with pytest.raises(cw.DataError, match="no model that Cohortwatch saved"):
        cw.load_model(tmp_path / "other.npz")


def test_trajectories_follow_each_persons_values(study, joint):
    fitted = joint.trajectories([0, 1]).astype({"id": int}).merge(study.visits, on=["id", "time"])
    assert np.corrcoef(np.log(fitted["fitted"]), np.log(fitted["y"]))[0, 1] > 0.9
    assert (fitted["lower"] < fitted["fitted"]).all()


def test_default_times_on_an_external_cohort_stay_within_the_models_follow_up(study):
    subjects = study.subjects
    short = subjects.assign(
        status=subjects["status"].mask(subjects["end"] > 2, "none"), end=subjects["end"].clip(upper=2)
    )
    for family in ("cox", "joint"):
        model = study.fit(family, study.load(short))
        metrics = model.validate(study.load()).metrics.query("metric == 'auc'")
        assert metrics["estimate"].notna().all()
        assert (metrics["as_of"] + metrics["horizon"]).max() <= 2
        with pytest.raises(cw.SpecError, match="past follow-up"):
            model.validate(study.load(), as_of=0, horizons=5)
