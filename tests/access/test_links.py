import pandas as pd
import pytest

from cohortwatch.access.actor import local_actor
from cohortwatch.access.links import Scope, link_for
from cohortwatch.access.listing import audit_table
from cohortwatch.access.serving import checked_public_url
from cohortwatch.actions.sharing import make_link, revoke_link
from cohortwatch.errors import SpecError

VIEWER = Scope(recipient="Registry")


def test_a_secret_opens_its_link_until_it_is_revoked_and_is_not_stored(store):
    secret = make_link(store, local_actor(), VIEWER)
    link = link_for(store, secret)
    assert link.scope == VIEWER
    assert link_for(store, secret[:-1]) is None
    assert secret not in str(store.rows("SELECT * FROM links"))
    revoke_link(store, local_actor(), link.id)
    assert link_for(store, secret) is None
    assert audit_table(store, local_actor())["Did"].tolist() == ["revoked", "shared"]


def test_a_link_expires(store):
    assert link_for(store, make_link(store, local_actor(), VIEWER, days=1e-11)) is None


@pytest.mark.parametrize(("role", "seen"), [("team", "abc"), ("clinician", "ac"), ("viewer", "")])
def test_a_scope_reaches_only_its_patients(role, seen):
    people = pd.DataFrame({"site": ["North", "South", ""]}, index=list("abc"))
    assert "".join(Scope(role=role, recipient="x", sites=("North",), patients=("c",)).actor.visible(people)) == seen


@pytest.mark.parametrize(("address", "url"), [("0.0.0.0", None), (None, None), ("127.0.0.1", "http://cohort.example")])
def test_serving_beyond_loopback_needs_an_https_address(address, url):
    with pytest.raises(SpecError):
        checked_public_url(address, url)
