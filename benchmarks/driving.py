"""A real server and a real browser, for the browser tests and the benchmarks."""

import os
import re
import shutil
import socket
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from playwright.sync_api import Browser, Page, sync_playwright

from cohortwatch.paths import ROOT

COMMAND = (sys.executable, "-m", "cohortwatch")
_QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
_SETTLED = """() => {
    const app = document.querySelector('[data-testid=stApp]');
    const idle = app?.dataset.testScriptState === 'notRunning' && document.querySelector('h1')
        && !document.querySelector('[data-testid=stSkeleton], [data-stale=true]')
        && [...document.querySelectorAll('[data-testid=stVegaLiteChart]')].every(c => c.querySelector('svg, canvas'));
    window.idleSince = idle ? window.idleSince ?? performance.now() : undefined;
    return idle && performance.now() - window.idleSince >= %d;
}"""


@dataclass(frozen=True)
class Server:
    url: str
    secret: str
    log: Path

    def link(self, path: str = "", secret: str | None = None) -> str:
        """An address that signs in, as the team unless given a secret, and then shows `path`."""
        return f"{self.url}/{path}{'&' if '?' in path else '?'}secret={secret or self.secret}"


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextmanager
def serving(
    home: Path, *options: str, port: int | None = None, command: Sequence[str] = COMMAND, cwd: Path = ROOT
) -> Iterator[Server]:
    """`cohortwatch app` on the store in `home`. No request has reached it yet."""
    port = port or free_port()
    home.mkdir(parents=True, exist_ok=True)
    log = home.with_name(f"{home.name}-{port}.log")
    with log.open("wb") as output:
        process = subprocess.Popen(
            [*command, "app", "--port", str(port), *options],
            cwd=cwd,
            env=os.environ | {"COHORTWATCH_HOME": str(home)},
            stdout=output,
            stderr=output,
        )
    try:
        while not (found := re.search(r"secret=(\S+)|with single sign-on", log.read_text())):
            if process.poll() is not None:
                raise RuntimeError(f"The app did not start:\n{log.read_text()}")
            time.sleep(0.05)
        time.sleep(0.1)
        yield Server(f"http://127.0.0.1:{port}", found[1] or "", log)
    finally:
        process.kill()
        process.wait()


def chromium_path() -> str | None:
    return next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)


@contextmanager
def chromium() -> Iterator[Browser]:
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=chromium_path(), args=_QUIET) as one,
    ):
        yield one


def settle(page: Page, milliseconds: int = 700) -> None:
    """Wait until the page has been drawn, charts included, and has stayed so for a moment."""
    page.evaluate("window.idleSince = undefined")
    page.wait_for_function(_SETTLED % milliseconds, timeout=300_000, polling=25)
