"""The nginx configuration of docs/sharing.md, with TLS, on loopback."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest
from playwright.sync_api import expect

from benchmarks.driving import free_port, settle
from cohortwatch.paths import ROOT
from tests.clinic.clinic import JUNE, Extract, load

pytestmark = pytest.mark.slow


@pytest.fixture
def proxy(tmp_path):
    """The public port and the app's."""
    if not (shutil.which("nginx") and shutil.which("openssl")):
        pytest.skip("THE DEPLOYMENT TEST DID NOT RUN: install nginx and openssl")
    public, private = free_port(), free_port()
    certificate = "req -x509 -newkey rsa:2048 -nodes -subj /CN=localhost -keyout key.pem -out cert.pem"
    subprocess.run(["openssl", *certificate.split()], cwd=tmp_path, check=True, capture_output=True)
    site = re.search(r"```nginx\n(.*?)```", (ROOT / "docs/sharing.md").read_text(), re.S)[1]
    site = site.replace("443", f"127.0.0.1:{public}").replace("8501", str(private))
    site = site.replace("/etc/ssl/cohort", str(tmp_path)).replace("cohort.example.org", "localhost")
    folders = "".join(f"{name}_temp_path {tmp_path};" for name in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    settings = (
        f"daemon off; master_process off; pid {tmp_path}/pid; events {{}} http {{ access_log off; {folders} {site} }}"
    )
    (tmp_path / "nginx.conf").write_text(settings)
    with subprocess.Popen(["nginx", "-e", "stderr", "-c", tmp_path / "nginx.conf"]) as nginx:
        yield public, private
        nginx.terminate()


def test_a_link_made_on_the_share_page_works_through_nginx(proxy, serve, store, browser):
    load(store, Extract(JUNE))
    url = f"https://localhost:{proxy[0]}"
    server = serve(store.home, "--public-url", url, port=proxy[1])
    sender, recipient = (browser.new_context(ignore_https_errors=True).new_page() for _ in range(2))
    sender.goto(f"{url}/share?secret={server.secret}")
    sender.get_by_label("Recipient's name").fill("Registry board", timeout=120_000)
    sender.keyboard.press("Enter")
    settle(sender)
    expect(sender.get_by_text("nobody else can open")).to_have_count(0)
    previewed = sender.get_by_test_id("stMetric").all_inner_texts()
    sender.get_by_role("button", name="Make link").click()
    link = sender.get_by_test_id("stCode").inner_text().strip()
    assert link.startswith(f"{url}/?secret=")

    recipient.goto(link)
    settle(recipient)
    assert recipient.get_by_test_id("stMetric").all_inner_texts() == previewed != []
    (cookie,) = (one for one in recipient.context.cookies() if one["name"].startswith("cohortwatch"))
    assert cookie["secure"]
    assert cookie["httpOnly"]
    with recipient.expect_download(timeout=120_000) as download:
        recipient.get_by_role("button", name="Report as PDF").click()
    assert Path(download.value.path()).read_bytes().startswith(b"%PDF")
