"""An OpenID provider on loopback, and the settings that point the app at it."""

import os
import shutil
import time
from contextlib import contextmanager, suppress

import httpx
import psutil
import pytest

from benchmarks.driving import free_port

# In an environment of its own: its last release for Python 3.11 does not work with the Authlib that the app uses.
PROVIDER = ["uv", "tool", "run", "--quiet", "--with", "authlib>=1.6,<1.7", "oidc-provider-mock==0.3.4"]
CLIENT_SECRET = "canary-client-secret"
PEOPLE = {
    "lead": {"email": "Lead@example.org"},
    "site": {"email": "site@example.org"},
    "nurse": {"email": "nurse@example.org", "groups": ["urology"]},
    "leaver": {"email": "leaver@example.org", "groups": ["urology"]},
    "held": {"email": "held@example.org"},
    "stranger": {"email": "stranger@example.org", "groups": ["radiology"]},
    "unverified": {"email": "lead@example.org", "email_verified": False, "groups": ["urology"]},
}


@contextmanager
def provider_running():
    if not shutil.which("uv"):
        pytest.skip("THE SIGN-ON TESTS DID NOT RUN: install uv, which fetches the provider")
    port = free_port()
    issuer, command = f"http://127.0.0.1:{port}", [*PROVIDER, "--port", str(port), "--require-nonce", "true"]
    process = psutil.Popen(command, env=os.environ | {"AUTHLIB_INSECURE_TRANSPORT": "1"})
    try:
        with httpx.Client(base_url=issuer, trust_env=False, timeout=60) as client:
            while not _answers(client):
                assert process.poll() is None, "The provider did not start"
                time.sleep(0.2)
            for name, claims in PEOPLE.items():
                client.put(f"/users/{name}", json={"email_verified": True} | claims).raise_for_status()
        yield issuer
    finally:
        own = [*process.children(recursive=True), process] if process.poll() is None else []
        for one in own:
            one.kill()
        psutil.wait_procs(own, 10)


def _answers(client):
    with suppress(httpx.ConnectError):
        return client.get("/jwks").is_success


@contextmanager
def signing_on_at(issuer):
    """For an app that is started inside the block."""
    with pytest.MonkeyPatch.context() as environment:
        environment.setenv("no_proxy", "127.0.0.1")
        for name, value in {"ISSUER": issuer, "CLIENT_ID": "cohortwatch", "CLIENT_SECRET": CLIENT_SECRET}.items():
            environment.setenv(f"COHORTWATCH_OIDC_{name}", value)
        yield


def sign_on(page, address, who):
    """The app's answer once the provider has sent the browser back."""
    # The provider's form asks for a style sheet from the internet.
    page.route("**/pico.min.css", lambda route: route.abort())
    assert page.goto(address).status == 401
    page.get_by_role("link", name="Sign in with your work account").click()
    page.get_by_placeholder("sub").fill(who)
    with page.expect_response(lambda response: "/sign-on/return" in response.url) as answer:
        page.get_by_role("button", name="Authorize", exact=True).click()
    page.wait_for_url(lambda url: "/oauth2/" not in url)
    return answer.value
