"""Sharing: making and revoking links, and writing the summary that may leave the team."""

import re
import secrets
from collections.abc import Sequence
from datetime import timedelta
from pathlib import Path

from cohortwatch.access.actor import Actor, Role
from cohortwatch.access.links import Scope, list_links, secret_hash
from cohortwatch.access.provider import plain_address
from cohortwatch.access.serving import last_serving
from cohortwatch.access.summaries import freeze, review_summary, run_summary
from cohortwatch.clinic.inputs import ReviewInputs
from cohortwatch.errors import SpecError, listing
from cohortwatch.files import write_whole
from cohortwatch.present.disclosure import Disclosure
from cohortwatch.present.reports.html import html_bytes
from cohortwatch.present.reports.pdf import pdf_bytes
from cohortwatch.present.summary import SharedSummary, summary_document
from cohortwatch.store.audit import has_acted, record
from cohortwatch.store.cached import run_of
from cohortwatch.store.database import Store, now
from cohortwatch.store.decisions import LONGEST_NAME
from cohortwatch.store.links import add_link, mark_removed, mark_revoked
from cohortwatch.store.runs import list_runs

USUAL_DAYS = 30
MOST_DAYS = 366


def make_link(store: Store, actor: Actor, scope: Scope, days: float = USUAL_DAYS) -> str:
    """Make a link and return its secret, which cannot be shown again. Nobody can grant more than they have."""
    actor.require_team("make this link", scope.cohort)
    if not 0 < days <= MOST_DAYS:
        raise SpecError(f"A link lasts from 1 to {MOST_DAYS} days. Choose a number in that range.")
    if scope.role != "viewer" and not scope.is_bound and last_serving(store).sign_on:
        raise SpecError("This server has single sign-on, so a link that shows patients needs an address or a group.")
    id, secret = secrets.token_hex(4), secrets.token_urlsafe(32)
    with store.transaction():
        add_link(store, id, secret_hash(secret), scope.model_dump_json(), actor.name, now() + timedelta(days=days))
        whom = scope.email or (f"the group {scope.group}" if scope.group else scope.recipient)
        record(store, actor.did("shared", f"{scope.role} link {id} for {whom}", scope.cohort))
    return secret


def revoke_link(store: Store, actor: Actor, id: str) -> None:
    if (link := next((link for link in list_links(store) if link.id == id), None)) is None:
        raise SpecError(f"There is no link '{id}'. List the links to find its id.")
    actor.require_team("revoke this link", link.scope.cohort)
    with store.transaction():
        mark_revoked(store, id)
        record(store, actor.did("revoked", f"link {id}", link.scope.cohort))


def remove_person(store: Store, actor: Actor, email: str) -> list[str]:
    """Revoke someone's invitations and keep them out of every group's, and say what was done."""
    actor.require_team("remove a person")
    email = _address(email)
    with store.transaction():
        known = has_acted(store, email) or any(link.scope.email == email for link in list_links(store))
        active = [link for link in list_links(store) if link.state == "active"]
        own = [link for link in active if link.scope.email == email]
        for link in own:
            revoke_link(store, actor, link.id)
        mark_removed(store, email, True)
        record(store, actor.did("removed a person", email))
    if not known:
        return [f"Nobody has been invited or has signed in as {email}, so check its spelling. No group lets it in now."]
    said = [
        f"Removed {email}. Invitations revoked: {len(own)}. No group lets them in, and their open pages have ended."
    ]
    if made := [link.id for link in active if link.made_by == email and link not in own]:
        said.append(f"The links that they made are still active, so check them: {', '.join(made)}.")
    return said


def readmit_person(store: Store, actor: Actor, email: str) -> None:
    """Let a removed person's groups count again. Their own invitations stay revoked."""
    actor.require_team("undo a removal")
    with store.transaction():
        mark_removed(store, _address(email), False)
        record(store, actor.did("undid a removal", _address(email)))


def write_summary(store: Store, actor: Actor, cohort: str, summary: SharedSummary, out: Path) -> None:
    """What a viewer sees, as one offline file: a PDF if it is so named, or else a web page."""
    actor.require_team("share its summary", cohort)
    render = pdf_bytes if out.suffix.lower() == ".pdf" else html_bytes
    write_whole({out: render(summary_document(summary))})
    record(store, actor.did("exported", f"shared summary {out.name}", cohort))


def summary_to_share(inputs: ReviewInputs, run: str | None, threshold: int) -> SharedSummary:
    """Of a run, or without one of the review."""
    if run is None:
        return review_summary(inputs, Disclosure(threshold))
    own = [
        one.id
        for one in list_runs(inputs.store, inputs.snapshot.cohort)
        if one.analysis.cohort.question.asks_the_same(inputs.question)
    ]
    if run not in own:
        raise SpecError(f"This question has no run '{run}'. Choose one of {listing(own) or 'its runs, once fitted'}.")
    return run_summary(inputs.store, run_of(inputs.store, run), Disclosure(threshold))


def team_scope(recipient: str, cohort: str | None = None) -> Scope:
    return Scope(role="team", recipient=_name(recipient), cohort=cohort)


def bound(scope: Scope, email: str | None = None, group: str | None = None) -> Scope:
    """The same scope for that person or group alone, or with neither for whoever bears the link."""
    if email is not None and group is not None:
        raise SpecError("A link is for an address or for a group. Give one of them.")
    if group is not None and not group.strip():
        raise SpecError("Name the group as the sign-on service does.")
    address = None if email is None else _address(email)
    return scope.model_copy(update={"email": address, "group": group and group.strip()})


def outside_scope(
    role: Role,
    recipient: str,
    inputs: ReviewInputs,
    summary: SharedSummary,
    sites: Sequence[str] = (),
    patients: Sequence[str] = (),
) -> Scope:
    """A viewer's or clinician's scope. `patients` are the hospital's ids; the scope keeps their random keys."""
    if (role == "clinician") != bool(sites or patients):
        raise SpecError("A clinician's link needs at least one site or patient, and no other link takes any.")
    people = inputs.records().people
    for kind, asked, known in (("site", sites, people["site"]), ("patient", patients, people["label"])):
        if unknown := sorted(set(asked) - (set(known) - {""})):
            raise SpecError(f"The cohort has no {kind} {listing(unknown)}. Check the spelling.")
    return Scope(
        role=role,
        recipient=_name(recipient),
        cohort=inputs.snapshot.cohort,
        question=inputs.question_name,
        shared=freeze(inputs.store, inputs.snapshot.cohort, summary),
        sites=tuple(sites),
        patients=tuple(people.index[people["label"].isin(patients)]),
    )


def _address(email: str) -> str:
    if len(address := plain_address(email)) > LONGEST_NAME or not re.fullmatch(r"[^\s@<>,;]+@[^\s@<>,;]+", address):
        raise SpecError(f"Give one email address of at most {LONGEST_NAME} characters, like name@example.org.")
    return address


def _name(recipient: str) -> str:
    if not 0 < len(name := " ".join(recipient.split())) <= LONGEST_NAME:
        raise SpecError(f"Say who the link is for, in at most {LONGEST_NAME} characters. The audit log uses that name.")
    return name
