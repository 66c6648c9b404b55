"""The way to the OpenID provider and back. Authlib checks the state, the nonce and the ID token."""

import logging
import secrets
from collections.abc import Callable, Mapping
from typing import Any

from authlib.integrations.starlette_client import OAuth, OAuthError
from starlette.concurrency import run_in_threadpool
from starlette.middleware.sessions import SessionMiddleware
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from cohortwatch.access.provider import Identity, Provider
from pages.server.notices import RETURN, START, notice, sign_on_anchor

# Takes the request, the person, the id of the link that they opened or "", and where they were going.
Admit = Callable[[Request, Identity, str, str], Response]
_PATIENCE_SECONDS = 10
_LONGEST_ADDRESS = 1000


class SignOn:
    def __init__(self, provider: Provider, public_host: str, cookie: str, admit: Admit) -> None:
        self.provider, self.public_host, self.cookie, self.admit = provider, public_host, cookie, admit
        # This cookie ties the provider's answer to the browser that asked for it.
        self.app = SessionMiddleware(
            self._answer, secrets.token_urlsafe(32), f"sign_on_{cookie}", 600, START, https_only=bool(public_host)
        )

    async def _answer(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        try:
            response = await (self._finish(request) if scope["path"] == RETURN else self._start(request))
        except OAuthError as error:
            _log(f"{type(error).__name__} {str(error.error)[:40]!r}")
            said = "The sign-in was declined, took too long, or has been used already. You are not signed in."
            response = notice(401, said, sign_on_anchor())
        except Exception as error:
            # The libraries raise many kinds, and their messages may quote a code or a token.
            _log(type(error).__name__)
            said = "The sign-on service is not answering as it should, so nobody can sign in. Try again, or tell IT."
            response = notice(502, said, sign_on_anchor())
        await response(scope, receive, send)

    def _client(self) -> Any:
        """A new one reads the provider's settings and keys again, and so finds out if it is down."""
        provider = self.provider
        return OAuth().register(
            "provider",
            client_id=provider.client_id,
            client_secret=provider.client_secret,
            server_metadata_url=f"{provider.issuer.rstrip('/')}/.well-known/openid-configuration",
            client_kwargs={"scope": provider.scopes, "code_challenge_method": "S256", "timeout": _PATIENCE_SECONDS},
        )

    async def _start(self, request: Request) -> Response:
        host, asked = request.headers["host"].lower(), request.query_params
        request.session["wanted"] = [asked.get(name, "")[:_LONGEST_ADDRESS] for name in ("link", "onward")]
        # After a sign-out or an idle end, whoever sits down next must not get in on the provider's own session.
        again = {"prompt": "login"} if self.cookie in request.cookies or "again" in asked else {}
        scheme = "https" if host == self.public_host else "http"
        return await self._client().authorize_redirect(request, f"{scheme}://{host}{RETURN}", **again)

    async def _finish(self, request: Request) -> Response:
        identity = self.provider.identity(await self._claims(request))
        link, onward = request.session.pop("wanted", ("", ""))
        if identity is None:
            _log(f"no address with the claim {self.provider.verified_claim}")
            said = "The sign-on service has not verified your email address, so you cannot be let in. Ask IT."
            return notice(403, said)
        return await run_in_threadpool(self.admit, request, identity, link, "/" + onward.lstrip("/"))

    async def _claims(self, request: Request) -> Mapping[str, Any]:
        client, provider = self._client(), self.provider
        issuer = provider.issuer.rstrip("/")
        options = {"iss": {"essential": True, "values": [issuer, f"{issuer}/"]}}
        token = await client.authorize_access_token(request, claims_options=options)
        if "id_token" not in token:
            raise OAuthError("no_id_token")
        claims = token["userinfo"]
        if provider.verified_claim in claims or "userinfo_endpoint" not in client.server_metadata:
            return claims
        # The standard lets a provider keep the address out of the ID token.
        more = await client.userinfo(token=token)
        # OpenID Connect Core 5.3.2, which Authlib leaves to its caller.
        if more.get("sub") != claims["sub"]:
            raise OAuthError("another_subject")
        return {provider.groups_claim: claims.get(provider.groups_claim), **more}


def _log(cause: str) -> None:
    logging.getLogger("cohortwatch").warning("A sign-on failed: %s", cause)
