"""Each action checks its actor and writes its audit row, whoever calls it."""

import pytest
from click.testing import CliRunner

from cohortwatch.access.actor import Actor, NotAllowed, local_actor
from cohortwatch.access.links import Scope, list_links
from cohortwatch.access.listing import audit_table, links_table
from cohortwatch.actions import approving, exporting, fitting, loading, reading, reviewing, settings, sharing, upkeep
from cohortwatch.analysis.file import Analysis, CohortSpec
from cohortwatch.cli import cohortwatch
from cohortwatch.schedules.protocols import PRESETS
from cohortwatch.store.approvals import approved_run
from cohortwatch.store.audit import audit_log
from cohortwatch.store.decisions import Decision, load_decisions
from tests.clinic.clinic import JUNE, QUESTION, Extract, key_of, latest, load, stored_run

HERE = Actor(name="Here", role="team", cohorts=("clinic",))
ELSEWHERE = Actor(name="Elsewhere", role="team", cohorts=("other",))
CLINICIAN = Scope(role="clinician", recipient="Site B", cohort="clinic", sites=("B",)).actor
VIEWER = Scope(recipient="Funder", cohort="clinic").actor
CALL = Decision(action="Call", decided_by="Someone else")


@pytest.fixture
def run(store):
    return stored_run(store, load(store, Extract(JUNE)))


def test_nobody_acts_beyond_their_role_or_reach(store, run, tmp_path):
    inputs, patient = latest(store), key_of(store, "A00")
    sharing.make_link(store, HERE, Scope(recipient="Funder", cohort="clinic"))
    in_the_cohort = [
        lambda actor: loading.load_extract(store, actor, "clinic", [tmp_path]),
        lambda actor: fitting.run_stored(store, actor, run.analysis),
        lambda actor: fitting.start_runs(store, actor, [run.analysis]),
        lambda actor: approving.approve(store, actor, run),
        lambda actor: reviewing.decide(store, actor, inputs.snapshot, patient, CALL),
        lambda actor: reviewing.close(actor, inputs),
        lambda actor: reading.read_cohort(store, actor, inputs.snapshot.id, QUESTION),
        lambda actor: exporting.write_patient_report(actor, inputs, "A00", tmp_path),
        lambda actor: sharing.make_link(store, actor, Scope(recipient="Friend", cohort="clinic")),
        lambda actor: sharing.revoke_link(store, actor, list_links(store)[0].id),
        lambda actor: settings.add_question(store, actor, "clinic", QUESTION.model_copy(update={"title": "Other"})),
        lambda actor: settings.change_rules(store, actor, "clinic", "main", {"threshold": 0.5}),
        lambda actor: settings.change_protocol(store, actor, "clinic", PRESETS["prias"]),
        lambda actor: upkeep.erase(store, actor, "clinic", "A00"),
    ]
    in_the_store = [
        lambda actor: sharing.make_link(store, actor, sharing.team_scope("Friend")),
        lambda actor: upkeep.back_up(store, actor, tmp_path / "backup"),
        lambda actor: upkeep.backup_to_download(store, actor),
        lambda actor: upkeep.restore_backup(store, actor, b""),
    ]
    refused = [(actor, action) for actor in (ELSEWHERE, CLINICIAN, VIEWER) for action in in_the_cohort + in_the_store]
    for actor, action in refused + [(HERE, action) for action in in_the_store]:
        with pytest.raises(NotAllowed):
            action(actor)
    assert audit_table(store, HERE)["Did"].tolist() == ["shared"]
    assert audit_table(store, ELSEWHERE).empty and links_table(store, ELSEWHERE).empty


@pytest.mark.parametrize(
    ("actor", "signed"),
    [(HERE, "Someone else"), (HERE.model_copy(update={"verified": True}), "Here"), (CLINICIAN, "Site B")],
)
def test_only_an_unverified_team_member_signs_in_another_name(store, actor, signed):
    load(store, Extract(JUNE))
    reviewing.decide(store, actor, latest(store).snapshot, key_of(store, "B00"), CALL)
    assert load_decisions(store, "clinic")["decided_by"].tolist() == [signed]
    row = audit_log(store).iloc[0, 1:].tolist()
    assert row == [actor.name, "decided", f"Call, signed {signed}", "clinic", "B00", actor.verified]


def test_a_change_and_its_audit_row_are_one_transaction(store, run, monkeypatch):
    def full_disk(*_):
        raise OSError("No space left on device")

    monkeypatch.setattr("cohortwatch.store.audit.write_entry", full_disk)
    with pytest.raises(OSError):
        approving.approve(store, HERE, run)
    assert approved_run(store, "clinic", QUESTION) is None


def test_commands_act_as_the_systems_user(store, run, tmp_path):
    analysis = Analysis(cohort=CohortSpec.stored(latest(store).snapshot.id, QUESTION), model=run.analysis.model, seed=9)
    fitting.run_stored(store, local_actor(), analysis)
    for command in (
        ["share", "link", "A colleague", "--role", "team"],
        ["backup", tmp_path / "backup"],
        ["erase", "Clinic", "--id", "A00", "--yes"],
        ["restore", tmp_path / "backup", "--yes"],
    ):
        assert CliRunner().invoke(cohortwatch, list(map(str, command)), catch_exceptions=False).exit_code == 0
    log = audit_table(store, local_actor())[::-1]
    assert log["Did"].tolist() == ["fitted", "shared", "backed up", "erased a person", "restored a backup"]
    assert log["Cohort"].tolist() == ["clinic", "", "", "clinic", ""]
    assert set(log["Who"]) == {local_actor().name}


def test_what_decides_the_worklist_is_not_changed_unrecorded(store):
    load(store, Extract(JUNE))
    name = settings.add_question(store, HERE, "clinic", QUESTION.model_copy(update={"title": "Other"}))
    settings.change_rules(store, HERE, "clinic", name, {"threshold": 0.5})
    settings.change_protocol(store, HERE, "clinic", PRESETS["prias"])
    assert audit_table(store, HERE)[::-1][["Did", "What"]].to_numpy().tolist() == [
        ["added a question", "question-2"],
        ["changed the rules", "question question-2: threshold = 0.5"],
        ["changed the protocol", PRESETS["prias"].name],
    ]


def test_the_same_data_under_another_question_are_audited(store, tmp_path):
    (tmp_path / "people.csv").write_text("id,end,status\n1,2,died\n2,3,moved\n3,4,well\n")
    columns = '[cohort]\nsubjects = "people.csv"\nend = "end"\noutcome = "status"\n'
    for event, other in (("died", "moved"), ("died", "moved"), ("moved", "died")):
        question = f'events = {{ exit = ["{event}"] }}\nno_event = ["well", "{other}"]\n'
        (tmp_path / "clinic.toml").write_text(columns + question)
        loading.load_by_file(store, HERE, "Clinic", tmp_path / "clinic.toml")
    assert audit_table(store, HERE)["Did"].tolist() == ["changed the questions", "loaded"]


def test_a_team_member_held_to_a_cohort_is_shown_no_other(store, open_page):
    load(store, Extract(JUNE))
    held = Scope(role="team", recipient="Elsewhere", cohort="other")
    assert "no cohort" in open_page(store, "cohort", held, cohort="clinic").info[0].value
    assert not open_page(store, "import", held, task="store").subheader
