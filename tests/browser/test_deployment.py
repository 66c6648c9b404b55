"""The nginx configuration of docs/deployment.md, with TLS, on loopback."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest
from click.testing import CliRunner
from playwright.sync_api import expect

from benchmarks.driving import free_port, settle
from cohortwatch.cli import cohortwatch
from cohortwatch.paths import ROOT
from tests.browser.provider import provider_running, sign_on, signing_on_at
from tests.browser.using import figure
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
    site = re.search(r"```nginx\n(.*?)```", (ROOT / "docs/deployment.md").read_text(), re.S)[1]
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


def test_sign_on_and_a_store_restored_on_a_new_machine_work_through_nginx(proxy, serve, store, browser, tmp_path):
    def command(home, *words):
        CliRunner().invoke(cohortwatch, words, env={"COHORTWATCH_HOME": str(home)}, catch_exceptions=False)

    load(store, Extract(JUNE))
    url, backup, new = f"https://localhost:{proxy[0]}", str(tmp_path / "backup.duckdb"), tmp_path / "new"
    command(store.home, "share", "invite", "leaver@example.org", "--role", "team")
    command(store.home, "backup", backup)
    command(new, "restore", backup, "--yes")
    command(new, "share", "invite", "lead@example.org", "--role", "team")
    with provider_running() as issuer, browser.new_context(ignore_https_errors=True) as context:
        with signing_on_at(issuer):
            serve(new, "--public-url", url, port=proxy[1])
        context.set_default_timeout(120_000)
        page = context.new_page()
        assert page.goto(f"{url}/health").text() == "ok"
        assert sign_on(page, url, "leaver").status == 403
        sign_on(page, f"{url}/review?cohort=clinic", "lead")
        expect(figure(page, "Under surveillance")).to_have_text("60")
        (cookie,) = (one for one in context.cookies() if one["name"].startswith("cohortwatch"))
        assert cookie["secure"] and cookie["httpOnly"]

        # A restore under a running server keeps its invitations, and so its sign-ins.
        command(new, "restore", backup, "--yes")
        assert page.reload().status == 200
        expect(figure(page, "Under surveillance")).to_have_text("60")
