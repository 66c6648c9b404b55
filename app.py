"""The Streamlit entry point: the access gate, then navigation."""

import logging
import os
import threading
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import cache

import streamlit as st
from starlette.middleware import Middleware

from cohortwatch.access.actor import local_actor
from cohortwatch.access.links import Scope
from cohortwatch.access.provider import provider_in
from cohortwatch.access.serving import (
    IDLE_MINUTES,
    PUBLIC_URL,
    Serving,
    checked_idle_minutes,
    checked_public_url,
    remember_serving,
)
from cohortwatch.access.sign_ins import SignIns
from cohortwatch.actions.sharing import make_link
from cohortwatch.demos.bundle import install_on_first_start
from cohortwatch.errors import SpecError
from cohortwatch.jobs.process import scheduler
from cohortwatch.store.database import Store
from pages.server.account import show_account
from pages.server.gate import Gate
from pages.server.navigation import ICON, navigate, report_fault
from pages.server.style import Styled
from pages.server.warming import pages_loaded, warm_up
from pages.widgets.view import Visitor

# Streamlit would log an exception's message, which may hold patient values; report_fault logs where it arose.
logging.getLogger("streamlit.error_util").disabled = True

store = cache(Store)
try:
    public_url = checked_public_url(st.get_option("server.address"), os.environ.get(PUBLIC_URL))
    provider = provider_in(os.environ)
    idle_minutes = checked_idle_minutes(os.environ.get(IDLE_MINUTES), bool(public_url or provider))
    scheduler()
except SpecError as error:
    raise SystemExit(f"Error: {error}") from None


@cache
def sign_ins() -> SignIns:
    return SignIns(store(), idle_minutes, provider is not None)


def main() -> None:
    st.set_page_config(page_title="Cohortwatch", page_icon=ICON, layout="wide", initial_sidebar_state=220)
    if (present := sign_ins().find(st.user.get("sign_in"))) is None:
        st.error("You are not signed in.")
    else:
        sign_in, actor = present
        pages_loaded.wait()
        show_account(sign_ins(), sign_in)
        navigate(Visitor(store(), actor))


@asynccontextmanager
async def lifespan(_: st.App) -> AsyncIterator[None]:
    # What is written, down to the store's log and a job's, may name patients.
    os.umask(0o077)
    install_on_first_start(store())
    serving = Serving(st.get_option("server.port"), public_url, provider is not None)
    remember_serving(store(), serving)
    if provider:
        print(
            f"\nCohortwatch is running at {serving.url} with single sign-on. `cohortwatch share invite` lets people in."
        )
    else:
        link = serving.link(make_link(store(), local_actor(), Scope(role="team", recipient="Console sign-in")))
        print(f"\nCohortwatch is running. Sign in with this link, and keep it to yourself:\n\n  {link}\n")
    print(f"The store is in {store().home}. Stop with Ctrl+C.", flush=True)
    threading.Thread(target=warm_up, args=(store(),), daemon=True).start()
    yield


# Only this form, a literal top-level st.App around a callable, keeps Streamlit from serving pages/ past the gate.
app = st.App(
    main,
    lifespan=lifespan,
    middleware=[Middleware(Gate, sign_ins, public_url, provider), Middleware(Styled)],
    on_script_error=report_fault,
)
