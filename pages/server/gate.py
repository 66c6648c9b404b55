"""The gate in front of the server: no page, download or websocket is answered without an active link."""

import asyncio
import hashlib
from collections import defaultdict
from collections.abc import Callable
from html import escape
from urllib.parse import quote, urlencode, urlsplit

from starlette.concurrency import run_in_threadpool
from starlette.datastructures import MutableHeaders
from starlette.requests import HTTPConnection
from starlette.responses import HTMLResponse, PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from streamlit.proto.ForwardMsg_pb2 import ForwardMsg

from cohortwatch.access.links import Link, active_link, link_for
from cohortwatch.base import LOOPBACK
from cohortwatch.store.audit import record
from cohortwatch.store.database import Store, now

LINK_HEADER = "x-cohortwatch-link"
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
_SIGN_IN = """<!doctype html><html lang="en"><meta charset="utf-8"><title>Cohortwatch: sign in</title>
<meta name="viewport" content="width=device-width"><meta name="color-scheme" content="light dark">
<body style="font: 16px/1.5 system-ui, sans-serif; max-width: 32em; margin: 15vh auto; padding: 0 1em">
<h1>Cohortwatch</h1><p>You are not signed in, or your link has expired or been revoked.</p>
<p>Open the link that you were sent, or the one printed where the app was started. Or paste it here:</p>
<form>{kept}<input name="secret" type="password" aria-label="Sign-in link" required style="font: inherit; width: 70%">
<button style="font: inherit">Sign in</button></form></html>"""


class Gate:
    def __init__(self, app: ASGIApp, store: Callable[[], Store], public_url: str | None) -> None:
        self.app, self.store = app, store()
        self.public_host = urlsplit(public_url or "").netloc
        # Browsers share cookies between ports, so each store has a cookie of its own.
        self.cookie = "cohortwatch_" + hashlib.sha256(bytes(self.store.path)).hexdigest()[:8]
        self.downloads: dict[str, set[str]] = defaultdict(set)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self.app(scope, receive, send)
        request = HTTPConnection(scope)
        link = await run_in_threadpool(link_for, self.store, request.cookies.get(self.cookie, ""))
        if scope["type"] == "websocket":
            if link is None or not self._from_this_app(request):
                return await send({"type": "websocket.close", "code": 1008})
            return await self._converse(link, scope, receive, send)

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update(
                    HEADERS | ({} if scope["path"].startswith("/static/") else {"Cache-Control": "no-store"})
                )
            await send(message)

        answer = await run_in_threadpool(self._own_answer, request, link)
        await (answer or self.app)(scope, receive, send_with_headers)

    def _from_this_app(self, request: HTTPConnection) -> bool:
        """Another site's page must not reach the app, by DNS rebinding or with the browser's cookie."""
        host = request.headers.get("host", "").lower()
        known = host.rsplit(":", 1)[0].strip("[]") in LOOPBACK or (host != "" and host == self.public_host)
        return known and request.headers.get("origin") in (None, f"http://{host}", f"https://{host}")

    def _own_answer(self, request: HTTPConnection, link: Link | None) -> Response | None:
        """The gate's answer to a request that is not to reach the app."""
        if not self._from_this_app(request):
            return PlainTextResponse("Cohortwatch is not served at this address.", 403)
        path = request.scope["path"]
        kept = [(name, value) for name, value in request.query_params.multi_items() if name != "secret"]
        if "secret" in request.query_params:
            secret = request.query_params["secret"].rpartition("secret=")[2].strip()
            if link := link_for(self.store, secret):
                return self._sign_in(request, link, secret, "/" + quote(path.lstrip("/")), kept)
        if link is None:
            fields = (f'<input type="hidden" name="{escape(name)}" value="{escape(value)}">' for name, value in kept)
            return HTMLResponse(_SIGN_IN.format(kept="".join(fields)), 401)
        if not link.scope.actor.runs_the_store and not self._open_to(link, path):
            return PlainTextResponse("Your link does not reach this.", 403)
        return None

    def _open_to(self, link: Link, path: str) -> bool:
        if path.startswith("/static/") and ".." not in path:
            return True
        if "media" in path:
            return path in self.downloads[link.id]
        return "_stcore" not in path or path in _FOR_EVERY_ROLE

    def _sign_in(self, request: HTTPConnection, link: Link, secret: str, path: str, kept: list) -> Response:
        record(self.store, link.scope.actor.did("signed in", f"link {link.id}", link.scope.cohort))
        response = RedirectResponse(f"{path}?{urlencode(kept)}".rstrip("?"), 303)
        seconds = int((link.expires_at - now()).total_seconds())
        secure = request.headers["host"].lower() == self.public_host
        response.set_cookie(self.cookie, secret, seconds, httponly=True, secure=secure, samesite="lax")
        return response

    async def _converse(self, link: Link, scope: Scope, receive: Receive, send: Send) -> None:
        """Run a websocket for as long as its link stays active."""
        MutableHeaders(scope=scope)[LINK_HEADER] = link.id

        async def receive_while_active() -> Message:
            incoming = asyncio.ensure_future(receive())
            try:
                while True:
                    done, _ = await asyncio.wait([incoming], timeout=1)
                    if not await run_in_threadpool(active_link, self.store, link.id):
                        await send({"type": "websocket.send", "bytes": _signed_out()})
                        await send({"type": "websocket.close", "code": 1008})
                        return {"type": "websocket.disconnect", "code": 1008}
                    if done:
                        return incoming.result()
            finally:
                incoming.cancel()

        async def send_noting_downloads(message: Message) -> None:
            # Streamlit serves a download to whoever has its address, so note which link each was made for.
            if b"/media/" in (frame := message.get("bytes") or b""):
                self.downloads[link.id].add(ForwardMsg.FromString(frame).backend_operation_response.deferred_file.url)
            await send(message)

        await self.app(scope, receive_while_active, send_noting_downloads)


def _signed_out() -> bytes:
    """Sends the browser to the sign-in page, so that nothing stays on the screen."""
    message = ForwardMsg()
    message.auth_redirect.url = "/"
    return message.SerializeToString()
