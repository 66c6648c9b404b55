"""A provider that keeps the address out of the ID token, and gives it at its UserInfo endpoint."""

from unittest.mock import AsyncMock

import pytest
from starlette.responses import PlainTextResponse
from starlette.testclient import TestClient

from cohortwatch.access.provider import Provider
from pages.server.notices import RETURN
from pages.server.sign_on import SignOn


@pytest.mark.parametrize(("subject", "status"), [("nurse", 200), ("another", 401)])
def test_the_address_must_be_that_of_the_id_tokens_subject(monkeypatch, subject, status):
    client = AsyncMock(server_metadata={"userinfo_endpoint": ""})
    client.authorize_access_token.return_value = {"id_token": "", "userinfo": {"sub": "nurse"}}
    client.userinfo.return_value = {"sub": subject, "email": "nurse@example.org", "email_verified": True}
    monkeypatch.setattr(SignOn, "_client", lambda _: client)
    sign_on = SignOn(Provider("", "", ""), "", "cookie", lambda *_: PlainTextResponse("admitted"))
    assert TestClient(sign_on.app).get(RETURN).status_code == status
