"""A review's summary, worklist and changes as Sections, for the page and the reports alike."""

from collections.abc import Collection
from dataclasses import replace

import pandas as pd

from cohortwatch.clinic.changes import NEW_BIOPSY, NEW_PERSON, NEW_VALUE, count_changes
from cohortwatch.clinic.monitoring import Monitoring
from cohortwatch.clinic.review import Review
from cohortwatch.clinic.silent_sites import SilentSite
from cohortwatch.clinic.standing import ACTIVE
from cohortwatch.clinic.totals import Totals
from cohortwatch.cohort.records import Metadata, Records
from cohortwatch.models.contract import IMPUTED
from cohortwatch.present.account import lost_in_words
from cohortwatch.present.review.decided import decision_rows
from cohortwatch.present.section import Headline, Section, Table
from cohortwatch.validation.result import Run
from cohortwatch.words import MISSING, capitalised, day, percent, prediction_name, since_entry

WITHOUT_A_RISK, NO_RISK = "Without a risk", "Why no risk"
_FIELDS = {"biopsy": "Biopsy", "status": "Status", "site": "Site", "entry_date": "Entry date"}


def summary_section(totals: Totals) -> Section:
    def figure(name: str) -> Headline:
        count = totals.people.get(name, 0)
        change = count - totals.people_before.get(name, 0)
        note = f"{change:+,} since {day(totals.previous_on)}" if change else "No change"
        return Headline(capitalised(name), f"{count:,}", note if totals.previous else "")

    figures = [figure(name) for name in totals.people | totals.people_before]
    if totals.new is not None:
        earlier = "" if totals.new_before is None else f"{totals.new_before:,} last review"
        figures.insert(1, Headline("New", f"{totals.new:,}", earlier or f"Since {day(totals.previous_on)}"))
    notes = [f"Not in this review: {count:,} ({reason})." for reason, count in totals.excluded.items()]
    notes += [] if _mostly_unscored(totals) else _unscored(totals)
    return Section("Summary", warnings=alerts(totals), figures=figures, notes=[" ".join(notes)] if notes else [])


def alerts(totals: Totals) -> list[str]:
    """What a meeting must know before it trusts the worklist."""
    found = [*map(_silence, totals.silent_sites), *lost_in_words(totals.set_aside)]
    if (check := totals.monitoring) and check.drifted:
        found.append(
            f"{_drift(check)}: {check.observed:,} events were found where it expected {check.expected:,.0f}. "
            "See Model check."
        )
    return [*found, *totals.cautions, *(_unscored(totals) if _mostly_unscored(totals) else [])]


def _unscored(totals: Totals) -> list[str]:
    if totals.scored is None or not (count := totals.people[ACTIVE] - totals.scored):
        return []
    return [
        f"No risk for {count:,} under surveillance. The list “{WITHOUT_A_RISK}”, beside the worklist, says why for "
        "each." + (" The protocol still applies to them." if totals.protocol else "")
    ]


def _mostly_unscored(totals: Totals) -> bool:
    """A long-running cohort always has some, and a warning that is there every month is no longer read."""
    return totals.scored is not None and 2 * totals.scored < totals.people[ACTIVE]


def clinician_alerts(totals: Totals, sites: Collection[str]) -> list[str]:
    """The same for someone who sees patients of these sites only, so with no count and no other site."""
    found = [
        f"Results from {f'site {one.site}' if one.site else 'the data feed'} have stopped arriving, so this list may "
        "be out of date." + (" Patients who have fallen overdue since are held back from it." if one.holds_back else "")
        for one in totals.silent_sites
        if one.site in sites
    ]
    if (check := totals.monitoring) and check.drifted:
        found.append(f"{_drift(check)}, by what has happened in recent reviews.")
    return found


def _drift(check: Monitoring) -> str:
    return f"The model's risks look too {'low' if check.observed > check.expected else 'high'}"


def _silence(site: SilentSite) -> str:
    who = f"Site {site.site}" if site.site else "The data feed"
    if site.last_result is None:
        return (
            f"{who} is missing from this extract, with its {site.patients:,} people. Ask for its data and load again."
        )
    if not site.holds_back:
        return (
            f"{who} has sent nothing since {day(site.last_result)}. Check the feed. After so long, none of its "
            f"{site.patients:,} patients is held back from the worklist."
        )
    return (
        f"{who} has sent nothing since {day(site.last_result)}. Check the feed. Those of its "
        f"{site.patients:,} patients who have fallen overdue since then are held back from the worklist."
    )


def risk_words(run: Run, totals: Totals, about: Metadata) -> str:
    """What the review's risk is the risk of."""
    target, question = run.analysis.target, totals.question
    name = prediction_name(target, question.causes[0], about.time_unit, totals.rules.horizon)
    unseen = (
        ", including any that biopsies have not found yet" if question.biopsy_events and not target.by_class else ""
    )
    return f"the {name}{unseen}"


def worklist_table(review: Review, records: Records, reasons: pd.DataFrame, title: str = "") -> Table:
    """A line for each patient among `reasons`, in their order."""
    grouped = reasons.groupby("id", sort=False)
    why = grouped["detail"].agg("; ".join)
    columns = {"Attention": grouped["reason"].first(), "Why": why}
    if reasons["held"].any():
        columns = {"Held back": grouped["held"].first().map(capitalised), "Why": why}
    return _patient_table(title, review, records, pd.DataFrame(columns))


def worklist_section(review: Review, records: Records, run: Run | None) -> Section:
    """Its counts come from its rows, so it serves a clinician's share too."""
    shown = review.reasons[review.reasons["held"] == ""]
    return Section(
        "Worklist",
        "" if len(shown) else "Nobody needs attention.",
        tables=[worklist_table(review, records, shown)] if len(shown) else [],
        notes=worklist_notes(review.totals, records.about, run),
    )


def head_line(totals: Totals) -> str:
    words = [f"Needing attention: {totals.attention:,}, counted below under each of their reasons."]
    words += [f"Held back ({why}): {count:,}." for why, count in totals.held.items()]
    if totals.scored:
        words.append(f"At or over the threshold: {totals.over_threshold:,} of the {totals.scored:,} with a risk.")
    return " ".join(words)


def reason_figures(totals: Totals) -> list[Headline]:
    return [Headline(reason, f"{count:,}") for reason, count in totals.reasons.items()]


def held_back_table(review: Review, records: Records) -> Table:
    held = review.reasons[~review.reasons["id"].isin(review.listed)]
    return worklist_table(review, records, held, "Held back from the worklist")


def still_over_table(review: Review, records: Records) -> Table:
    scores = review.scores
    still = scores[(scores["risk"] >= review.totals.rules.threshold) & ~scores["id"].isin(review.reasons["id"])]
    still = still.sort_values("risk", ascending=False).set_index("id")[[]]
    return _patient_table("Still over the threshold, with nothing else due", review, records, still)


def unscored_table(review: Review, records: Records) -> Table:
    grouped = review.unscored.groupby("id", sort=False)
    columns = pd.DataFrame({NO_RISK: grouped["reason"].first(), "Why": grouped["detail"].agg("; ".join)})
    table = _patient_table(WITHOUT_A_RISK, review, records, columns)
    return replace(table, frame=table.frame.drop(columns="Risk", errors="ignore"))


def decisions_table(review: Review, records: Records) -> Table:
    recent = review.decisions[review.decisions["recent"]]
    decided = decision_rows(recent)
    decided.insert(0, "Patient", records.people["label"].reindex(recent["id"]).to_numpy()[::-1])
    return Table("Decisions at and since the last review", decided, patients=list(recent["id"])[::-1])


def watch_tables(review: Review, records: Records) -> list[Table]:
    """Those whom the worklist may lack, but who should not be forgotten."""
    tables = (
        table_of(review, records) for table_of in (held_back_table, still_over_table, unscored_table, decisions_table)
    )
    return [table for table in tables if len(table.frame)]


def changes_section(changes: pd.DataFrame, earlier: Records, later: Records, routine: bool = False) -> Section:
    """The counts, and the changes one by one. New people and new results are listed only if `routine`."""
    since = f" since {day(earlier.about.cutoff)}" if earlier.about.cutoff else ""
    if changes.empty:
        return Section("What changed", f"Nothing has changed{since}.")
    figures = [Headline(kind, f"{count:,}") for kind, count in count_changes(changes).items()]
    listed = changes if routine else changes[~changes["kind"].isin([NEW_VALUE, NEW_BIOPSY, NEW_PERSON])]
    about, labels = later.about, later.people["label"].combine_first(earlier.people["label"])
    names = {name: _FIELDS.get(name) or about.axis(name) for name in listed["what"].unique()}
    when = {"Dated": listed["date"]}
    if later.people["entry_date"].isna().all():
        when = {since_entry(about.time_unit): listed["time"]}
    what = {"Patient": listed["id"].map(labels), "Change": listed["kind"], "Of": listed["what"].map(names)}
    rows = pd.DataFrame(what | when | {"Was": listed["before"], "Is": listed["after"]})
    title = "Every change" if routine else "Corrections, late results and exits"
    table = Table(title, rows, patients=list(listed["id"]))
    return Section("What changed", f"Changes to the data{since}.", figures=figures, tables=[table] if len(rows) else [])


def _patient_table(title: str, review: Review, records: Records, columns: pd.DataFrame) -> Table:
    """Who, the risk, `columns` (by id) and the last decision. The band comes last, as a narrow screen hides that."""
    people = records.people.loc[columns.index]
    table = people[["label"]].rename(columns={"label": "Patient"})
    if records.people["site"].any():
        table["Site"] = people["site"]
    scores = review.scores.set_index("id").reindex(columns.index)
    if len(review.scores):
        table["Risk"] = scores["risk"]
    if IMPUTED in scores and (imputed := scores[IMPUTED].fillna("")).any():
        table["Imputed for the risk"] = [", ".join(map(records.about.name, names.split(", "))) for names in imputed]
    table = table.join(columns)
    last = review.decisions.drop_duplicates("id", keep="last").set_index("id")
    last = last[last.index.isin(columns.index)]
    words = {key: _decided(row, review.totals) for key, row in last.iterrows()}
    table["Last decision"] = [words.get(key, MISSING) for key in columns.index]
    if scores["lower"].notna().any():
        table[["Band from", "Band to"]] = scores[["lower", "upper"]]
    return Table(title, table, dict.fromkeys(["Risk", "Band from", "Band to"], "percent"), list(columns.index))


def _decided(decision: pd.Series, totals: Totals) -> str:
    when = "This review" if decision["snapshot"] == totals.snapshot else day(decision["made_at"])
    deferral = "" if pd.isna(decision["deferred_until"]) else f", deferred to {day(decision['deferred_until'])}"
    return f"{when}: {decision['action']}{deferral}"


def worklist_notes(totals: Totals, about: Metadata, run: Run | None) -> list[str]:
    rules, notes = totals.rules, []
    if totals.protocol:
        biopsies = f", or {rules.biopsy_grace_days} for a biopsy" if totals.protocol.has_biopsies else ""
        notes.append(
            f"Overdue is more than {rules.marker_grace_days} days late under the {totals.protocol.name} protocol"
            f"{biopsies}. Lost is no result for {rules.lost_after_days} days."
        )
    else:
        notes.append("The cohort has no protocol, so nobody is listed as overdue.")
    if run:
        notes.append(f"“Risk” is {risk_words(run, totals, about)}; the threshold is {percent(rules.threshold)}.")
        if not run.analysis.target.by_class:
            notes.append(
                "A risk looks no further after entry than enough of the model's people were followed and tested."
            )
    else:
        notes.append("No model is approved, so there are no risks.")
    return [" ".join([f"Most urgent first, among those {ACTIVE}.", *notes])]
