"""From what a team lead asks to share to a link's scope."""

from collections.abc import Sequence

from cohortwatch.access.scope import Role, Scope
from cohortwatch.access.summaries import freeze, review_summary, run_summary
from cohortwatch.clinic.inputs import ReviewInputs
from cohortwatch.errors import SpecError, listing
from cohortwatch.present.disclosure import Disclosure
from cohortwatch.present.summary import SharedSummary
from cohortwatch.store.cached import run_of
from cohortwatch.store.decisions import LONGEST_NAME
from cohortwatch.store.runs import list_runs


def summary_to_share(inputs: ReviewInputs, run: str | None, threshold: int) -> SharedSummary:
    """Of a run, or without one of the review."""
    if run is None:
        return review_summary(inputs, Disclosure(threshold))
    own = [
        one.id
        for one in list_runs(inputs.store, inputs.snapshot.cohort)
        if one.analysis.cohort.question == inputs.question
    ]
    if run not in own:
        raise SpecError(f"This question has no run '{run}'. Choose one of {listing(own) or 'its runs, once fitted'}.")
    return run_summary(inputs.store, run_of(inputs.store, run), Disclosure(threshold))


def team_scope(recipient: str) -> Scope:
    return Scope(role="team", recipient=_name(recipient))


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


def _name(recipient: str) -> str:
    if not 0 < len(name := " ".join(recipient.split())) <= LONGEST_NAME:
        raise SpecError(f"Say who the link is for, in at most {LONGEST_NAME} characters. The audit log uses that name.")
    return name
