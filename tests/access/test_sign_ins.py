"""Sign-ins, and the gate's answers, without a server."""

import pytest
from starlette.responses import PlainTextResponse
from starlette.testclient import TestClient
from streamlit.proto.BackMsg_pb2 import BackMsg

from cohortwatch.access import sign_ins as module
from cohortwatch.access.actor import NotAllowed, local_actor
from cohortwatch.access.links import Scope, link_for, secret_hash
from cohortwatch.access.provider import Identity, Provider, provider_in
from cohortwatch.access.sign_ins import SignIns
from cohortwatch.actions.sharing import bound, make_link, readmit_person, remove_person, revoke_link, team_scope
from cohortwatch.actions.upkeep import back_up, restore_backup
from cohortwatch.errors import SpecError
from pages.server.gate import Gate, is_by_hand

NURSE = Identity("nurse@example.org", frozenset({"urology"}))
SETTINGS = {f"COHORTWATCH_OIDC_{name}": "https://id.invalid" for name in ("ISSUER", "CLIENT_ID", "CLIENT_SECRET")}


@pytest.fixture
def clock(monkeypatch):
    minutes = [0]
    monkeypatch.setattr(module, "time", lambda: 60 * minutes[0])
    return minutes


def invited(store, cohort=None, **whom):
    return link_for(store, make_link(store, local_actor(), bound(team_scope("Someone", cohort), **whom)))


def browser_at(sign_ins):
    gate = Gate(PlainTextResponse("the app"), lambda: sign_ins, None, None)
    return TestClient(gate, "http://127.0.0.1"), gate


def test_an_idle_sign_in_ends_and_a_busy_one_lasts_a_shift(store, clock):
    sign_ins, link = SignIns(store, 30, True), invited(store, group="urology")
    idle, busy = (secret_hash(sign_ins.begin(link, NURSE)) for _ in range(2))
    for clock[0] in range(29, 12 * 60, 29):
        sign_ins.touch(sign_ins.find(busy)[0])
        assert (sign_ins.find(idle) is not None) == (clock[0] < 30)
    clock[0] = 12 * 60 + 1
    assert sign_ins.find(busy) is None


def test_only_a_persons_own_doing_counts_as_activity():
    click, timer, heartbeat = BackMsg(), BackMsg(), BackMsg(app_heartbeat=True)
    click.rerun_script.page_name, timer.rerun_script.is_auto_rerun = "review", True
    assert [is_by_hand(one.SerializeToString()) for one in (click, timer, heartbeat)] == [True, False, False]


def test_invitations_to_the_team_add_up_and_shrink_at_once(store):
    sign_ins = SignIns(store, 30, True)
    first, second = invited(store, "a", email="Nurse@Example.org"), invited(store, "b", group="urology")
    invited(store, group="radiology")
    id = secret_hash(sign_ins.begin(first, NURSE))
    actor = sign_ins.find(id)[1]
    assert (actor.name, actor.verified, actor.cohorts) == (NURSE.email, True, ("a", "b"))
    for overreach in (
        lambda: make_link(store, actor, first.scope.model_copy(update={"cohort": None})),
        lambda: remove_person(store, actor, NURSE.email),
    ):
        with pytest.raises(NotAllowed):
            overreach()
    revoke_link(store, local_actor(), second.id)
    assert sign_ins.find(id)[1].cohorts == ("a",)


def test_a_removal_outlasts_a_restore_until_it_is_undone(store, tmp_path):
    sign_ins = SignIns(store, 30, True)
    invited(store, email=NURSE.email)
    group = invited(store, group="urology")
    back_up(store, local_actor(), tmp_path / "backup")
    remove_person(store, local_actor(), NURSE.email)
    restore_backup(store, local_actor(), tmp_path / "backup")
    assert sign_ins.invitations(NURSE) == []
    readmit_person(store, local_actor(), NURSE.email)
    assert sign_ins.invitations(NURSE) == [group]


def test_removing_a_misspelt_address_does_not_claim_to_have_ended_anything(store):
    SignIns(store, 30, True).begin(invited(store, group="urology"), NURSE)
    assert "check its spelling" in remove_person(store, local_actor(), "nruse@example.org")[0]
    assert "open pages have ended" in remove_person(store, local_actor(), NURSE.email)[0]


def test_a_colleagues_link_replaces_a_sign_in_only_when_asked_to(store):
    sign_ins = SignIns(store, 30, False)
    client, gate = browser_at(sign_ins)
    own, other = (make_link(store, local_actor(), Scope(role="team", recipient=name)) for name in ("Own", "<Other>"))
    assert [client.get(f"/?secret={own}").text for _ in range(2)] == ["the app"] * 2
    first = secret_hash(client.cookies[gate.cookie])
    asked = client.get(f"/?secret={other}")
    assert asked.status_code == 409 and "&lt;Other&gt;" in asked.text
    assert client.post(f"/?secret={other}", headers={"Origin": "http://localhost:1"}).status_code == 403
    assert sign_ins.find(first)[1].name == "Own"
    assert client.post(f"/?secret={other}").text == "the app"
    assert sign_ins.find(first) is None
    assert sign_ins.find(secret_hash(client.cookies[gate.cookie]))[1].name == "<Other>"


def test_a_bound_link_admits_no_bearer_where_there_is_no_sign_on(store):
    client, _ = browser_at(SignIns(store, 30, False))
    secret = make_link(store, local_actor(), bound(team_scope("Nurse"), NURSE.email))
    assert [client.get(path).status_code for path in (f"/?secret={secret}", "/")] == [403, 401]


def test_the_health_check_says_one_word(store):
    client, _ = browser_at(SignIns(store, 30, False))
    assert (client.get("/health").status_code, client.get("/health").text) == (200, "ok")
    store.path.write_bytes(b"damaged")
    assert (client.get("/health").status_code, client.get("/health").text) == (503, "unavailable")


@pytest.mark.parametrize("verified", [None, False, "false", 1, ""])
def test_an_address_that_is_not_plainly_verified_names_nobody(verified):
    assert Provider("", "", "").identity({"email": NURSE.email, "email_verified": verified}) is None


def test_a_lookalike_letter_is_another_address_and_one_group_is_not_its_letters():
    claims = {"email": "\N{KELVIN SIGN}IM@example.org", "email_verified": True, "groups": "urology"}
    assert Provider("", "", "").identity(claims) == Identity("\N{KELVIN SIGN}im@example.org", frozenset({"urology"}))


@pytest.mark.parametrize(
    ("name", "value"), [("CLIENT_SECRET", ""), ("ISSUER", "http://id.invalid"), ("SCOPES", "email"), ("ISUER", "x")]
)
def test_faulty_settings_stop_the_start(name, value):
    assert provider_in({}) is None and provider_in(SETTINGS)
    with pytest.raises(SpecError, match=name):
        provider_in(SETTINGS | {f"COHORTWATCH_OIDC_{name}": value})


@pytest.mark.parametrize(("role", "status"), [("team", 200), ("clinician", 403)])
def test_only_the_team_of_a_cohort_may_upload(store, role, status):
    client, _ = browser_at(SignIns(store, 30, False))
    client.get(f"/?secret={make_link(store, local_actor(), Scope(role=role, recipient='One', cohort='a'))}")
    assert client.put("/_stcore/upload_file/session/file").status_code == status
    assert client.get("/_stcore/metrics").status_code == 403
