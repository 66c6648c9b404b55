import numpy as np
import pandas as pd
import pytest

import cohortwatch as cw
from cohortwatch.cohort.groups import groupings, groups_of
from cohortwatch.cohort.records import Metadata, make_records
from cohortwatch.cohort.statuses import means_left, means_lost
from cohortwatch.cohort.variables import Variable
from cohortwatch.models.baseline.spec import ForestSpec
from cohortwatch.models.registry import fit_model
from cohortwatch.store.database import Store
from cohortwatch.store.snapshots import content_id, load_records, save_snapshot

SUBJECTS = pd.DataFrame(
    {
        "id": range(12),
        "age": np.arange(50.0, 62),
        "smoker": [0, 1, 1, np.nan] * 3,
        "arm": ["placebo", "drug"] * 6,
        "stage": [1, 2, 10] * 4,
        "nodes": [0, 3, 1] * 4,
        "end": 5.0,
        "status": ["event", "none"] * 6,
    }
)
VISITS = pd.DataFrame({"id": range(12), "time": 0.0, "psa": np.arange(12) + 0.5, "dre": [0, 1] * 6})


def load(**keys):
    question = {"end": "end", "outcome": "status", "events": {"event": ["event"]}, "no_event": ["none"]}
    return cw.load(subjects=SUBJECTS, visits=VISITS, **question, **keys)


def test_kinds_follow_from_the_values_unless_the_mapping_states_them():
    about = load(ordered=["stage"], counts=["nodes"], levels={"arm": ["placebo", "drug"]}, units={"psa": "ng/mL"}).about
    assert {name: (one.kind, one.levels) for name, one in about.variables.items()} == {
        "age": ("number", ()),
        "smoker": ("yes/no", ()),
        "arm": ("category", ("placebo", "drug")),
        "stage": ("ordered", ("1", "2", "10")),
        "nodes": ("count", ()),
        "psa": ("number", ()),
        "dre": ("yes/no", ()),
    }
    assert about.variable("dre_at_entry").is_yes_no
    assert about.axis("psa_at_entry") == "psa at entry (ng/mL)"


def test_a_kind_does_not_change_with_who_is_eligible():
    assert load(include=["nodes < 2"]).about.variable("nodes").kind == "number"


@pytest.mark.parametrize(("keys", "said"), [({"levels": {"arm": ["drug"]}}, "placebo"), ({"counts": ["psa"]}, "0.5")])
def test_values_that_contradict_the_mapping_are_refused(keys, said):
    with pytest.raises(cw.DataError, match=said):
        load(**keys)


def test_groups_are_named_and_ordered_by_the_variable():
    cohort = load(levels={"arm": ["placebo", "drug"]})
    names = {column: list(groups_of(cohort, column).categories) for column in ("smoker", "arm", "stage", "age")}
    assert names == {
        "smoker": ["No", "Yes", "Unknown"],
        "arm": ["placebo", "drug"],
        "stage": ["1", "2", "10"],
        "age": ["Up to 54", "Over 54, up to 57", "Over 57"],
    }
    assert groups_of(cohort, "stage", most=2).value_counts().to_dict() == {"1": 4, "2": 4, "All others": 4}
    assert "site" not in groupings(cohort)


def test_a_snapshot_keeps_its_kinds_but_neither_its_id_nor_its_description_holds_found_levels(tmp_path):
    records = make_records(Metadata(variables={"age": Variable(label="Age", unit="years")}), SUBJECTS, VISITS)
    assert records.about.as_stated().endswith('"labels":{"age":{"name":"Age","unit":"years"}}}')
    store = Store(tmp_path)
    snapshot = save_snapshot(store, "c", records)
    assert snapshot == content_id("c", records)
    assert load_records(store, snapshot).about == records.about
    assert "placebo" not in store.rows("SELECT about FROM snapshots")[0][0]
    ranked = Metadata(variables=records.about.variables | {"stage": Variable(kind="ordered", stated=True)})
    assert save_snapshot(store, "c", make_records(ranked, SUBJECTS, VISITS)) != snapshot


@pytest.mark.parametrize(
    ("status", "left", "lost"),
    [
        ("Lost to follow-up", True, True),
        ("dropped_out", True, True),
        ("discontinued: died", True, False),
        ("treated", True, False),
        ("not treated", False, False),
    ],
)
def test_what_a_status_suggests(status, left, lost):
    assert (means_left(status), means_lost(status)) == (left, lost)


def test_a_fit_records_what_it_needs_of_new_data():
    cohort = load(units={"age": "years"}, categories=["stage"], include=["stage != 10"])
    needs = fit_model(ForestSpec(covariates="age + stage", trees=1), cohort).summary.needs
    assert (needs["age"].variable.unit, needs["age"].range) == ("years", (50, 60))
    assert (needs["stage"].variable.levels, needs["stage"].range) == (("1", "2"), None)
