"""pandas' and NumPy's own types give what their plain forms give, and no row vanishes unsaid."""

import numpy as np
import pandas as pd
import pytest

import cohortwatch as cw


def test_lost_rows_are_warned_of_and_listed(study):
    subjects = study.subjects.assign(end=study.subjects["end"].mask(study.subjects["id"] <= 3, -1))
    visits = study.visits.astype({"y": object})
    visits.loc[visits.index[-2:], "y"] = "haemolysed"
    with pytest.warns(cw.CohortwatchWarning, match="3 rows of subjects"):
        cohort = study.load(subjects, visits)
    assert any("not a number" in line and "2 rows" in line for line in cohort.omissions())
    assert (cohort.queries["value"] == "haemolysed").sum() == 2
    assert any("ends before entry" in note for note in study.fit("cox", cohort).notes)
    assert study.load().omissions() == []


@pytest.mark.parametrize("unit", ["years", "days"])
def test_durations_are_in_the_cohorts_unit(study, unit):
    days = {
        name: (frame * 365.25).round()
        for name, frame in (("end", study.subjects["end"]), ("time", study.visits["time"]))
    }
    spans = {name: pd.to_timedelta(values, "D") for name, values in days.items()}
    plain, timed = (
        study.load(
            study.subjects.assign(end=times["end"]), study.visits.assign(time=times["time"]), time_unit=unit, **keys
        )
        for times, keys in ((days, {"elapsed_unit": "days"}), (spans, {}))
    )
    np.testing.assert_allclose(timed.outcomes["end"], plain.outcomes["end"], rtol=1e-12)
    np.testing.assert_allclose(timed.measurements["time"], plain.measurements["time"], rtol=1e-12)


@pytest.mark.parametrize("family", ["cox", "lda", "classifier"])
def test_a_categorical_is_a_category_in_its_own_order(study, family):
    subjects = study.subjects.assign(
        arm=pd.Categorical(study.subjects["arm"], ["placebo", "never used", "low", "high"]),
        k=pd.Categorical(study.subjects["id"] % 3 + 1, [3, 1, 2]),
        band=pd.cut(study.subjects["age"], [0, 60, 100]),
    )
    terms = study.fit(family, study.load(subjects), "arm + k + band").estimates["term"]
    assert [term for term in terms if term.startswith(("arm", "k", "band"))] == [
        *("arm[low]", "arm[high]", "k[1]", "k[2]", "band[(60, 100]]")
    ]


def test_other_shapes_of_table_give_the_same_cohort(study):
    subjects, visits = study.subjects, study.visits
    right = study.load()
    shapes = [
        (subjects.set_index("id"), [visits[:50], visits[50:]]),
        ([subjects[:9], subjects[9:]], visits.astype({"id": float})),
        (subjects.to_records(index=False), dict(visits.items())),
        (
            subjects.convert_dtypes().astype({"status": "category"}),
            visits.astype({"id": "category"}).astype({"y": object}),
        ),
    ]
    for tables in shapes:
        cohort = study.load(*tables, events={"event": "event"}, no_event=np.array(["none"]))
        pd.testing.assert_frame_equal(cohort.covariates, right.covariates)
        pd.testing.assert_frame_equal(cohort.measurements, right.measurements)
    mixed = study.load(visits=visits.assign(y=[*visits["y"][:-1], "<0.1"]))
    assert (mixed.measurements["limit"] == -1).sum() == 1


def test_one_value_or_an_array_stands_for_a_list(cox, study):
    right = cox.predict(as_of=0, horizons=[3.0], ids=["137"])
    for keys in ({"horizons": 3, "ids": "137"}, {"horizons": np.array([3]), "ids": np.int64(137)}):
        pd.testing.assert_frame_equal(cox.predict(as_of=np.float64(0), **keys), right)
    assert cox.predict(as_of=[0, 0.1], horizons=3, ids=137)["as_of"].tolist() == [0, 0.1]
    assert set(cox.validate(as_of=0, horizons=np.array([2, 3]), folds=np.int64(3)).metrics["horizon"]) == {2, 3}
    assert study.fit("cox", covariates=["age", "arm"]).estimates.equals(cox.estimates)


def test_ids_are_text_unless_their_type_is_kept(study):
    model = study.fit("cox", study.load(keep_id_type=True)).validate(folds=3)
    assert len(model.predict(as_of=0, horizons=1).merge(study.subjects, on="id")) == len(study.subjects)
    assert model.risks["id"].dtype == np.int64


@pytest.mark.parametrize(
    ("call", "said"),
    [
        (lambda study, cox: study.load(np.zeros((3, 3))), "named columns"),
        (lambda study, cox: study.load(categories=["amr"]), "'amr'"),
        (lambda study, cox: cw.fit(study.subjects), "must be a cohort"),
        (lambda study, cox: cox.predict(0, 1, cohort=study.subjects), "must be a cohort"),
        (lambda study, cox: cox.predict("soon", 1), "`as_of`"),
        (lambda study, cox: cox.summary(95), "`level`"),
    ],
)
def test_other_input_is_refused_in_our_own_words(study, cox, call, said):
    with pytest.raises(cw.CohortwatchError, match=said):
        call(study, cox)
