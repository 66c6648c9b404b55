"""The gate in front of the server: no page, download or websocket is answered without a sign-in."""

import asyncio
import hashlib
from collections import defaultdict
from collections.abc import Callable
from urllib.parse import quote, urlencode, urlsplit

from starlette.concurrency import run_in_threadpool
from starlette.datastructures import MutableHeaders
from starlette.requests import HTTPConnection
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from streamlit.proto.BackMsg_pb2 import BackMsg
from streamlit.proto.ForwardMsg_pb2 import ForwardMsg

from cohortwatch.access.actor import Actor
from cohortwatch.access.links import Link, link_for, secret_hash
from cohortwatch.access.provider import Identity, Provider
from cohortwatch.access.sign_ins import SignIn, SignIns
from cohortwatch.base import LOOPBACK
from cohortwatch.errors import CohortwatchError
from cohortwatch.store.audit import AuditEntry, record
from cohortwatch.store.database import now
from pages.server.notices import (
    RETURN,
    START,
    anchor,
    notice,
    other_account_anchor,
    paste_form,
    sign_on_anchor,
    switch_form,
)

SIGN_IN_HEADER = "x-cohortwatch-sign-in"
HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; script-src 'self' 'unsafe-inline' 'wasm-unsafe-eval'; style-src 'self' 'unsafe-inline'; "
        "img-src 'self' data: blob:; font-src 'self' data:; worker-src 'self' blob:; form-action 'self'; "
        "base-uri 'none'; frame-ancestors 'none'"
    ),
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}
_FOR_EVERY_ROLE = ("/_stcore/stream", "/_stcore/health", "/_stcore/host-config")
_FOR_SOMEONE_ELSE = "This link was made for someone else. Ask its sender for one of your own."

Present = tuple[SignIn, Actor]


class Gate:
    def __init__(
        self, app: ASGIApp, sign_ins: Callable[[], SignIns], public_url: str | None, provider: Provider | None
    ) -> None:
        self.app, self.sign_ins = app, sign_ins()
        self.store = self.sign_ins.store
        self.public_host = urlsplit(public_url or "").netloc
        # Browsers share cookies between ports, so each store has a cookie of its own.
        self.cookie = "cohortwatch_" + hashlib.sha256(bytes(self.store.path)).hexdigest()[:8]
        # By link and person, since a group's link serves many.
        self.downloads: dict[tuple[str, str], set[str]] = defaultdict(set)
        self.sign_on: ASGIApp | None = None
        if provider:
            # Authlib is an extra.
            from pages.server.sign_on import SignOn

            self.sign_on = SignOn(provider, self.public_host, self.cookie, self._admit).app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self.app(scope, receive, send)
        request = HTTPConnection(scope)
        if scope["type"] == "websocket":
            present = await run_in_threadpool(self._present, request)
            if present is None or not self._from_this_app(request):
                return await send({"type": "websocket.close", "code": 1008})
            return await self._converse(*present, scope, receive, send)

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update(
                    HEADERS | ({} if scope["path"].startswith("/static/") else {"Cache-Control": "no-store"})
                )
            await send(message)

        answer = await run_in_threadpool(self._own_answer, request)
        await (answer or self.app)(scope, receive, send_with_headers)

    def _present(self, request: HTTPConnection) -> Present | None:
        return self.sign_ins.find(secret_hash(request.cookies.get(self.cookie, "")))

    def _from_this_app(self, request: HTTPConnection) -> bool:
        """Another site's page must not reach the app, by DNS rebinding or with the browser's cookie."""
        host = request.headers.get("host", "").lower()
        known = host.rsplit(":", 1)[0].strip("[]") in LOOPBACK or (host != "" and host == self.public_host)
        return known and request.headers.get("origin") in (None, f"http://{host}", f"https://{host}")

    def _own_answer(self, request: HTTPConnection) -> ASGIApp | None:
        """The gate's answer to a request that is not to reach the app."""
        path = request.scope["path"]
        # A monitor may know the server only by its number.
        if path == "/health":
            return self._health()
        if not self._from_this_app(request):
            return PlainTextResponse("Cohortwatch is not served at this address.", 403)
        if self.sign_on and path in (START, RETURN):
            return self.sign_on
        present = self._present(request)
        kept = [(name, value) for name, value in request.query_params.multi_items() if name != "secret"]
        onward = f"/{quote(path.lstrip('/'))}?{urlencode(kept)}".rstrip("?")
        secret = request.query_params.get("secret", "").rpartition("secret=")[2].strip()
        if secret and (link := link_for(self.store, secret)):
            return self._open_link(request, link, present, onward)
        if present is None:
            way_in = sign_on_anchor(onward) if self.sign_on else paste_form(kept)
            said = (
                "You are not signed in. A sign-in ends when it is left idle, and when its link expires or is revoked."
            )
            return notice(401, said, way_in)
        if not present[1].runs_the_store and not self._open_to(*present, path):
            return PlainTextResponse("Your link does not reach this.", 403)
        return None

    def _health(self) -> Response:
        try:
            self.store.generation()
        except (CohortwatchError, OSError):
            return PlainTextResponse("unavailable", 503)
        return PlainTextResponse("ok")

    def _open_to(self, sign_in: SignIn, actor: Actor, path: str) -> bool:
        if path.startswith("/static/") and ".." not in path:
            return True
        if "media" in path:
            return path in self.downloads[sign_in.link, actor.name]
        if actor.is_team and path.startswith("/_stcore/upload_file/") and ".." not in path:
            return True
        return "_stcore" not in path or path in _FOR_EVERY_ROLE

    def _open_link(self, request: HTTPConnection, link: Link, present: Present | None, onward: str) -> Response:
        """Nobody's sign-in is replaced by another's unless they ask for it."""
        sign_in, actor = present or (None, None)
        identity = sign_in.identity if sign_in else None
        stay = anchor(f"Stay signed in as {actor.name}", onward) if actor else ""
        if sign_in and (sign_in.link == link.id or (identity and self.sign_ins.admits(link, identity))):
            self.sign_ins.turn_to(sign_in, link)
            return RedirectResponse(onward, 303)
        if link.scope.is_bound:
            if identity:
                return self._refuse(identity, link.id, _FOR_SOMEONE_ELSE, stay)
            if not self.sign_on:
                return notice(403, "This link needs single sign-on, which this server has not been given.", stay)
            return notice(401, "This link is for one person or group.", sign_on_anchor(onward, link.id) + stay)
        if not self.sign_ins.admits(link, None):
            said = "This server shows patients only to people who sign in by name. Ask the team for an invitation."
            return notice(403, said, stay or sign_on_anchor(onward))
        if actor and request.scope["method"] != "POST":
            said = f"You are signed in as {actor.name}, and this is another link."
            return notice(409, said, stay + switch_form(link.scope.recipient))
        return self._sign_in(request, link, None, onward)

    def _admit(self, request: HTTPConnection, identity: Identity, link_id: str, onward: str) -> Response:
        """Someone is back from the provider. If they came by a link, it must be theirs."""
        for link in self.sign_ins.invitations(identity):
            if link_id in ("", link.id):
                return self._sign_in(request, link, identity, onward)
        uninvited = f"{identity.email} has no invitation to this Cohortwatch. Ask the team for one."
        said = _FOR_SOMEONE_ELSE if link_id else uninvited
        return self._refuse(identity, link_id, said, other_account_anchor(onward, link_id))

    def _refuse(self, identity: Identity, link_id: str, said: str, more: str) -> Response:
        why = "someone else's link" if link_id else "no invitation"
        record(self.store, AuditEntry(identity.email, True, "was refused", why, None, None))
        return notice(403, said, more)

    def _sign_in(self, request: HTTPConnection, link: Link, identity: Identity | None, onward: str) -> Response:
        if present := self._present(request):
            self.sign_ins.end(present[0])
        response = RedirectResponse(onward, 303)
        # A named person's sign-in ends with the browser. A link's bearer may not have the link to hand.
        seconds = None if identity else int((link.expires_at - now()).total_seconds())
        secure = request.headers["host"].lower() == self.public_host
        secret = self.sign_ins.begin(link, identity)
        response.set_cookie(self.cookie, secret, seconds, httponly=True, secure=secure, samesite="lax")
        return response

    async def _converse(self, sign_in: SignIn, actor: Actor, scope: Scope, receive: Receive, send: Send) -> None:
        """Run a websocket for as long as its sign-in lasts, and reaches what it did."""
        MutableHeaders(scope=scope)[SIGN_IN_HEADER] = sign_in.id

        async def receive_while_active() -> Message:
            incoming = asyncio.ensure_future(receive())
            try:
                while True:
                    done, _ = await asyncio.wait([incoming], timeout=1)
                    if await run_in_threadpool(self.sign_ins.find, sign_in.id) != (sign_in, actor):
                        await send({"type": "websocket.send", "bytes": _signed_out()})
                        await send({"type": "websocket.close", "code": 1008})
                        return {"type": "websocket.disconnect", "code": 1008}
                    if done:
                        if is_by_hand(incoming.result().get("bytes") or b""):
                            self.sign_ins.touch(sign_in)
                        return incoming.result()
            finally:
                incoming.cancel()

        async def send_noting_downloads(message: Message) -> None:
            # Streamlit serves a download to whoever has its address, so note whom each was made for.
            if b"/media/" in (frame := message.get("bytes") or b""):
                url = ForwardMsg.FromString(frame).backend_operation_response.deferred_file.url
                self.downloads[sign_in.link, actor.name].add(url)
            await send(message)

        await self.app(scope, receive_while_active, send_noting_downloads)


def is_by_hand(frame: bytes) -> bool:
    """A page that follows a job reruns by itself, and that must not keep an empty desk signed in."""
    message = BackMsg.FromString(frame)
    kind = message.WhichOneof("type")
    return kind == "backend_operation_request" or (kind == "rerun_script" and not message.rerun_script.is_auto_rerun)


def _signed_out() -> bytes:
    """Sends the browser to the sign-in page, so that nothing stays on the screen."""
    message = ForwardMsg()
    message.auth_redirect.url = "/"
    return message.SerializeToString()
