"""The pages that each role has, and the frame around them."""

import logging
import traceback
from dataclasses import dataclass
from functools import partial
from importlib import import_module

import streamlit as st

from cohortwatch.errors import CohortwatchError, in_words
from cohortwatch.present.summary import accuracy_sections
from cohortwatch.store.settings import load_questions
from cohortwatch.store.snapshots import Snapshot, every_snapshot
from cohortwatch.words import RESEARCH_USE, day, snapshot_label
from pages.widgets import address, jobs, sections
from pages.widgets.text import message, plain
from pages.widgets.view import View, Visitor


@dataclass(frozen=True)
class Page:
    module: str
    title: str
    icon: str
    group: str
    roles: tuple[str, ...] = ("team",)
    needs_cohort: bool = True
    # It suits few cohorts, so its module's `opening(visitor)` proposes one, and its choice stays on this page.
    chooses_cohort: bool = False

    @property
    def follows(self) -> tuple[str, ...]:
        """The choices that it shares with other pages."""
        if self.chooses_cohort:
            return ()
        return address.CARRIED if self.group == "Clinic" else (*address.CARRIED, *address.RESEARCH)

    @property
    def path(self) -> str:
        return self.module.removesuffix("_data").replace("_", "-")


ICON = (
    '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 32 32"><rect width="32" height="32" rx="7" fill="#0072B2"/>'
    '<path d="M5 24h7v-6h7v-8h8" fill="none" stroke="#fff" stroke-width="3"/></svg>'
)

PAGES = (
    Page("review", "Review", "fact_check", "Clinic", ("team", "clinician")),
    Page("patient", "Patient", "person", "Clinic", ("team", "clinician")),
    Page("summary", "Cohort summary", "summarize", "Clinic", ("clinician", "viewer"), needs_cohort=False),
    Page("cohort", "Cohort", "groups", "Clinic"),
    Page("calculator", "Calculator", "calculate", "Clinic", chooses_cohort=True),
    Page("models", "Models", "tune", "Research"),
    Page("accuracy", "Accuracy", "target", "Research"),
    Page("lead_time", "Lead time", "alarm", "Research"),
    Page("policies", "Policies", "event_repeat", "Research"),
    Page("baseline_tools", "Baseline tools", "compare_arrows", "Research"),
    Page("studies", "Studies", "science", "Research", needs_cohort=False),
    Page("import_data", "Import", "upload", "Data", needs_cohort=False),
    Page("share", "Share", "share", "Data"),
)


def navigate(visitor: Visitor) -> None:
    """Only the pages of the visitor's role exist in this session, so no address or message reaches another."""
    groups: dict[str, list] = {}
    for page in PAGES:
        if visitor.actor.role in page.roles:
            entry = st.Page(
                partial(open_page, page, visitor),
                title=page.title,
                icon=f":material/{page.icon}:",
                url_path=page.path,
            )
            st.session_state.setdefault("pages", {})[page.path] = entry
            groups.setdefault(page.group if visitor.is_team else "", []).append(entry)
    # Streamlit gives the default page no path of its own, so the home address only leads on to the first page.
    first = next(iter(groups.values()))[0]
    home = st.Page(
        lambda: st.switch_page(first, query_params=st.query_params.to_dict()),
        title="Cohortwatch",
        default=True,
        visibility="hidden",
    )
    next(iter(groups.values())).append(home)
    st.navigation(groups, expanded=True).run()


def open_page(page: Page, visitor: Visitor) -> None:
    st.set_page_config(page_title=f"{page.title} · Cohortwatch")
    address.carry_over(page.path, page.follows)
    sections.begin_page()
    jobs.begin_page(visitor)
    if visitor.is_team and page.group == "Research":
        jobs.offer_cluster()
    heading, job_lines, view = st.container(), st.container(), None
    try:
        with heading:
            view = _heading(page, visitor)
        if view:
            import_module(f"pages.{page.module}").render(view)
        if page.module == "patient" and isinstance(view, View) and not visitor.is_team:
            summary = visitor.shared_summary()
            sections.show(visitor, *accuracy_sections(summary, view.approved))
    except (CohortwatchError, OSError, MemoryError) as error:
        # A message may name any patient of the cohort.
        st.error(
            message(in_words(error))
            if visitor.is_team
            else "This cannot be shown. Please tell whoever sent you the link."
        )
    with job_lines:
        address.show_refusals()
        jobs.show_listed(view or visitor)
    who = "" if visitor.is_team else f"Shared with {visitor.actor.name}. "
    st.sidebar.caption(plain(who + RESEARCH_USE))


def report_fault(error: Exception) -> bool:
    """Log where an unexpected error arose, but not its message, which may hold patient values."""
    where = "".join(traceback.format_tb(error.__traceback__))
    logging.getLogger("cohortwatch").error("%s in a page:\n%s", type(error).__name__, where)
    st.error("A fault in Cohortwatch stopped this page. Your data are unchanged; the server's log says where it arose.")
    return True


def _heading(page: Page, visitor: Visitor) -> Visitor | None:
    if not page.needs_cohort:
        st.title(page.title, anchor=False)
        return visitor
    snapshots = visitor.snapshots()
    row = st.container(key="menus")
    title, *menus = row.columns([3, 4, 4, 2.6], vertical_alignment="bottom") if visitor.is_team else [row]
    title.title(page.title, anchor=False)
    if not snapshots:
        st.info("The store has no cohort yet. Load your files on the Import page.")
        return None
    if visitor.is_team:
        snapshot, name = _choose(page, visitor, snapshots, menus)
    else:
        snapshot, name = snapshots[-1], str(visitor.actor.question)
        st.caption(
            plain(snapshot.about.title + (f", data to {day(cutoff)}" if (cutoff := snapshot.about.cutoff) else ""))
        )
    question = load_questions(visitor.store, snapshot.cohort).get(name)
    if question is None:
        st.info("This cohort has no question yet. Say what counts as its event on the Import page.")
        return None
    if not snapshot.in_force:
        st.warning(f"These data have been {snapshot.state}. They are kept for their closed review: do not act on them.")
    if snapshot.about.simulated:
        st.badge("Simulated data: no real patients", icon=":material/science:", color="orange")
    if question.caveat:
        st.caption(f":material/info: {plain(question.caveat)}")
    return View(visitor.store, visitor.actor, snapshot, name, question, page.group == "Clinic")


def _choose(page: Page, visitor: Visitor, snapshots: list[Snapshot], menus: list) -> tuple[Snapshot, str]:
    # A team's own cohorts are loaded after the demos, so the one loaded last comes first.
    by_load = sorted(snapshots, key=lambda one: one.loaded_at, reverse=True)
    titles = {one.cohort: one.about.title for one in by_load}
    if (asked := st.query_params.get("cohort")) and asked not in titles:
        st.warning("The cohort in the address is not in this store, so another is shown.")
        address.put("cohort", None)
    proposed = import_module(f"pages.{page.module}").opening(visitor) if page.chooses_cohort else {}
    with menus[0]:
        resets = ("question", "patient", *address.RESEARCH)
        cohort = address.choose("Cohort", "cohort", titles, next(iter(proposed), None), resets)
    questions = {name: one.title or name for name, one in load_questions(visitor.store, cohort).items()}
    with menus[1]:
        name = (
            address.choose("Question", "question", questions, proposed.get(cohort), ("run", "job")) if questions else ""
        )
    # Data that have been set aside are on offer only for the sake of their closed reviews.
    own = {one.id: one for one in reversed(every_snapshot(visitor.store, cohort)) if one.in_force or one.reviewed}
    dates = {id: snapshot_label(one) for id, one in own.items()}
    current = next(id for id, one in own.items() if one.in_force)
    with menus[2]:
        snapshot = own[address.choose("Data to", "snapshot", dates, current)]
    if snapshot.id != current:
        with st.container(horizontal=True, vertical_alignment="center"):
            old = f"These are old data ({dates[snapshot.id]}), and not the current ones ({dates[current]})."
            if page.group == "Clinic":
                sections.alert(f"{old} Do not act on this page.")
            else:
                st.info(old, icon=":material/history:")
            st.button("Show the current data", on_click=address.put, args=("snapshot", None))
    return snapshot, name
