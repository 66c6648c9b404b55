"""The app's style sheet, sent in the document itself.

Streamlit would apply it only once the code for `st.html` has loaded, and the page would move under the pointer.
"""

from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

STYLE = """<style>
.stMainBlockContainer {padding: 4rem 2.2rem 4rem; max-width: 1400px}
[data-testid=stSidebarHeader]::before {content: "Cohortwatch"; font-size: 1.25rem; font-weight: 700}
[data-testid=stMetricValue] *, [data-testid=stMetricLabel] * {white-space: normal !important}
h1 {white-space: nowrap}
/* A menu's placeholder lacks the label, and what is under it would move when the menu has loaded. */
.st-key-menus [data-testid=stColumn]:not(:has(h1)) {min-height: 4.25rem}
[class*=st-key-figures-] {align-items: stretch}
[class*=st-key-decision-] button[aria-label="Clear value"] {display: none}
[class*=st-key-alert-] [data-testid=stAlertContainer] {
    background: rgba(255, 60, 40, 0.16); border-left: 6px solid #D55E00; color: inherit;
}
[data-testid=stLayoutWrapper]:has(> [data-testid=stVerticalBlock]:empty) {display: none}
[data-testid=stColumn]:has(h1) {min-width: 13rem}
[data-testid=stColumn]:has([data-testid=stSelectbox], [data-testid=stMultiSelect]) {min-width: 10rem}
[data-testid=stColumn]:has([data-testid=stVegaLiteChart]) {min-width: min(22rem, 100%)}
.st-key-meeting > * > [data-testid=stHorizontalBlock] > [data-testid=stColumn] {min-width: min(25rem, 100%)}
.st-key-beside [data-testid=stMetricValue] {font-size: 1.2rem}
.st-key-beside [data-testid=stColumn]:has([data-testid=stVegaLiteChart]) {min-width: 15rem}
.st-key-beside, .st-key-beside [data-testid=stForm] [data-testid=stVerticalBlock] {gap: 0.55rem}
.st-key-beside [class*=st-key-figures-] {gap: 0.4rem}
.st-key-beside [class*=st-key-figures-] > * {flex: 1 1 7rem; min-width: 7rem}
.st-key-beside [class*=st-key-figures-] > * > * {padding: 0.5rem}
.st-key-beside [data-testid=stAlertContainer] {padding-block: 0.5rem}
.st-key-beside {scroll-margin-top: 4rem}
.st-key-beside [data-testid=stElementToolbar] {display: none}
@media (max-width: 1050px) {
    .stMainBlockContainer {padding-inline: 1.2rem}
    [data-testid=stColumn]:has(h1) {min-width: 100%}
}
</style>"""
_NOT_PAGES = ("/static/", "/media/", "/_stcore/")


class Styled:
    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or scope["method"] != "GET" or scope["path"].startswith(_NOT_PAGES):
            return await self.app(scope, receive, send)
        MutableHeaders(scope=scope)["Accept-Encoding"] = "identity"
        start: Message = {}
        parts: list[bytes] = []

        async def send_styled(message: Message) -> None:
            if message["type"] == "http.response.start":
                return start.update(message)
            parts.append(message.get("body", b""))
            if message.get("more_body"):
                return None
            # Streamlit adds its own rules to the head, and of two equal rules the later holds.
            body = b"".join(parts).replace(b"</body>", f"{STYLE}</body>".encode(), 1)
            MutableHeaders(scope=start)["Content-Length"] = str(len(body))
            await send(start)
            return await send({"type": "http.response.body", "body": body})

        return await self.app(scope, receive, send_styled)
