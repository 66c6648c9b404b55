"""Who needs attention, and why.

Each function gives rows of `id`, `reason`, `detail` and `weight`; a patient may have several. The weight orders the
patients who share a reason: a risk, or the days for which the reason has held.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import date
from functools import cached_property

import numpy as np
import pandas as pd

from cohortwatch.base import DAYS, per_year
from cohortwatch.clinic.changes import LATE_BIOPSY
from cohortwatch.clinic.rules import Rules
from cohortwatch.cohort.history import AWAITED, History
from cohortwatch.cohort.ids import known_spellings
from cohortwatch.cohort.records import Records
from cohortwatch.importing.account import BIOPSY, Account
from cohortwatch.schedules.protocols import (
    DOUBLING_TIME,
    SUSPICIOUS_SCAN,
    ImagingRule,
    SurveillanceProtocol,
    biopsies_due,
    markers_due,
    suspicious_since,
    value_due,
)
from cohortwatch.words import day, duration, time_in_words

# Most urgent first.
(
    OVER_THRESHOLD,
    SUSPICIOUS_MRI,
    REPEAT_TEST,
    DATA_QUERY,
    BIOPSY_OVERDUE,
    BIOPSY_ADVISED,
    DEFERRAL_ENDED,
    LOST,
    MRI_DUE,
    MARKER_OVERDUE,
) = REASONS = (
    "Newly over the threshold",
    "Suspicious MRI, no biopsy since",
    "Repeat this test",
    "Data query",
    "Biopsy overdue",
    "Personalised biopsy due",
    "Deferral ended",
    "Lost to follow-up",
    "MRI due",
    "Test overdue",
)
DEFERRED, SITE_SILENT = "deferred", "site silent"


@dataclass(frozen=True, eq=False)
class Today:
    """The people under surveillance: `times` has, by id, the time since entry at the cut-off."""

    records: Records
    times: pd.Series

    @cached_property
    def history(self) -> History:
        """Everything on record, even what no model may use: a biopsy whose result is awaited has still been done."""
        biopsies, values = self._known(self.records.biopsies), self._known(self.records.measurements)
        people = History.of(self.times.to_frame()[[]], self.times, self.times.index, values)
        return people.with_biopsies(biopsies["row"], biopsies["time"], AWAITED)

    def days_since(self, ids: pd.Series, times: pd.Series) -> pd.Series:
        return ((self.times[ids].to_numpy() - times) * DAYS[self.records.about.time_unit]).round()

    def when(self, ids: pd.Series, times: pd.Series) -> pd.Series:
        entry_dates = self.records.people.loc[ids, "entry_date"]
        words = [time_in_words(self.records.about, *pair) for pair in zip(entry_dates, times, strict=True)]
        return pd.Series(words, times.index, dtype=object)

    def _known(self, long: pd.DataFrame) -> pd.DataFrame:
        long = long.assign(row=self.times.index.get_indexer(long["id"]))
        known = long["time"].between(0, self.times.reindex(long["id"]).to_numpy() + 1e-9)
        return long[known].sort_values(["row", "time"], ignore_index=True)


def overdue(today: Today, protocol: SurveillanceProtocol | None, rules: Rules) -> list[pd.DataFrame]:
    """The reasons that need no model. With neither dates nor a protocol, nothing says when a result was expected."""
    records, parts = today.records, []
    if len(records.measurements) and (protocol or records.people["entry_date"].notna().any()):
        parts.append(_lost(today, rules))
    if protocol:
        parts.append(_overdue_markers(today, protocol, rules))
    if protocol and protocol.has_biopsies:
        parts.append(_overdue_biopsies(today, protocol, rules))
    if protocol and protocol.imaging and records.measurements["marker"].eq(protocol.imaging.marker).any():
        parts += [_suspicious_scans(today, protocol.imaging), _scans_due(today, protocol.imaging, rules)]
    return parts


def _suspicious_scans(today: Today, rule: ImagingRule) -> pd.DataFrame:
    scans, about = _unanswered_scans(today, rule), today.records.about
    scores = scans["value"].map(about.variable(rule.marker).word).astype(object)
    detail = f"{about.name(rule.marker)} " + scores + ", " + today.when(scans["id"], scans["time"])
    return _reason(scans["id"], SUSPICIOUS_MRI, detail, today.days_since(scans["id"], scans["time"]))


def newly_suspicious(today: Today, protocol: SurveillanceProtocol | None, before: Records) -> pd.Series:
    """The ids of those listed for a scan that the records `before` did not show as suspicious."""
    if not (protocol and (rule := protocol.imaging)):
        return pd.Series(dtype=object)
    scans = _unanswered_scans(today, rule).merge(
        before.measurements, "left", ["id", "time", "marker"], suffixes=("", " then")
    )
    return scans.loc[~(scans["value then"] >= rule.suspicious), "id"]


def _unanswered_scans(today: Today, rule: ImagingRule) -> pd.DataFrame:
    """The latest suspicious scan of each person who has had no biopsy since."""
    history = today.history
    waiting = np.flatnonzero(np.isfinite(suspicious_since(rule, history, history.last_biopsy)))
    values = history.measurements
    suspicious = (values["marker"] == rule.marker) & (values["value"] >= rule.suspicious)
    return values[suspicious & values["row"].isin(waiting)].drop_duplicates("row", keep="last")


def _scans_due(today: Today, rule: ImagingRule, rules: Rules) -> pd.DataFrame:
    """A scan has to be booked, so it is listed with notice. The weight counts from the day on which it is due: one
    that fell due while its site was silent may well have been done."""
    due = _late(today, value_due(rule.marker, rule.scans, today.history), -rules.notice_days)
    detail = f"{today.records.about.name(rule.marker)} due " + due["when"]
    return _reason(due["id"], MRI_DUE, detail, due["days"] - rules.notice_days)


def _overdue_markers(today: Today, protocol: SurveillanceProtocol, rules: Rules) -> pd.DataFrame:
    """A marker of which the cohort has no value at all is a fault of the protocol, and makes nobody overdue."""
    due = markers_due(protocol, today.history)
    due = due[due["marker"].isin(today.records.measurements["marker"].unique())].astype({"due": float})
    due = _late(today, due, rules.marker_grace_days)
    due = due.assign(name=due["marker"].map(today.records.about.name).astype(object))
    due = due.groupby(["id", "when"], as_index=False).agg(names=("name", " and ".join), days=("days", "max"))
    return _reason(due["id"], MARKER_OVERDUE, due["names"] + " due " + due["when"], due["days"])


def _overdue_biopsies(today: Today, protocol: SurveillanceProtocol, rules: Rules) -> pd.DataFrame:
    due = _late(today, biopsies_due(protocol, today.history), rules.biopsy_grace_days)
    rising = due["doubling_time"].map(lambda time: f" (doubling time {duration(time, protocol.time_unit)})")
    why = np.select(
        [due["reason"] == DOUBLING_TIME, due["reason"] == SUSPICIOUS_SCAN],
        [rising.astype(object), f" ({SUSPICIOUS_SCAN})"],
        "",
    )
    detail = "Biopsy due " + due["when"] + why
    return _reason(due["id"], BIOPSY_OVERDUE, detail, due["days"])


def _lost(today: Today, rules: Rules) -> pd.DataFrame:
    rows = today.history.rows
    last_value = today.history.measurements.groupby("row")["time"].max().reindex(rows.index)
    due = _late(today, rows.assign(due=np.fmax(last_value, today.history.last_biopsy)), rules.lost_after_days)
    return _reason(due["id"], LOST, "No result since " + due["when"], due["days"])


def advised_biopsies(today: Today, scores: pd.DataFrame, rules: Rules) -> pd.DataFrame:
    """Those whose personalised schedule has a biopsy now or within the notice, unless one awaits its result."""
    rows = today.history.rows.assign(last_biopsy=today.history.last_biopsy)
    rows = rows.merge(scores[["id", "risk", "next_biopsy", "last_negative"]], on="id")
    soon = today.days_since(rows["id"], rows["next_biopsy"]) >= -rules.notice_days
    rows = rows[soon & (rows["last_biopsy"] <= rows["last_negative"])]
    when = today.when(rows["id"], rows["next_biopsy"]).where(rows["next_biopsy"] > rows["as_of"], "now")
    return _reason(rows["id"], BIOPSY_ADVISED, "Biopsy advised " + when, rows["risk"])


def tests_to_repeat(today: Today, values: pd.DataFrame) -> pd.DataFrame:
    """`values` are those of `RiskModel.to_repeat`. The newest come first."""
    names, when = values["marker"].map(today.records.about.name), today.when(values["id"], values["time"])
    # Scores that were stored without `old` hold only results taken for errors.
    aged = values.get("old", [False] * len(values))
    detail = [
        f"{name} of {value:g} ({day}) is too "
        + ("old for the model to go by" if old else "far from the earlier results for the model to believe")
        for name, value, day, old in zip(names, values["value"], when, aged, strict=True)
    ]
    return _reason(values["id"], REPEAT_TEST, detail, -today.days_since(values["id"], values["time"]))


def newly_over(scores: pd.DataFrame) -> pd.DataFrame:
    rows = scores[scores["cause"].notna()]
    # Rounded down, so that a risk just under the threshold does not read as at it.
    causes = zip(np.floor(rows["before"].astype(float) * 1000) / 1000, rows["cause"], strict=True)
    detail = [cause.capitalize() if pd.isna(was) else f"Up from {was:.1%}: {cause}" for was, cause in causes]
    return _reason(rows["id"], OVER_THRESHOLD, detail, rows["risk"])


def data_queries(today: Today, account: Account | None, before: Account | None) -> pd.DataFrame:
    """Those with a biopsy in the files that could not be loaded. The weight is 1 unless `before` had that query too."""
    if account is None:
        return _reason([], DATA_QUERY, [], [])
    queries = account.lost[account.lost["lost"] == BIOPSY].drop_duplicates(["file", "row"])
    labels = today.records.people["label"]
    spelt = queries["id"].replace(known_spellings(queries["id"], labels)) if len(queries) else queries["id"]
    keys = spelt.map(pd.Series(labels.index, labels.to_numpy()))
    seen = set(zip(before.lost["id"], before.lost["value"], strict=True)) if before else set()
    rows = list(queries[keys.notna()].itertuples())
    details = [
        f"A biopsy is not loaded ({one.file}, row {one.row}): "
        + (f"'{one.value}' is " if one.value else "")
        + one.reason
        for one in rows
    ]
    return _reason(keys.dropna(), DATA_QUERY, details, [(one.id, one.value) not in seen for one in rows])


def misdated_biopsies(records: Records, changes: pd.DataFrame) -> pd.DataFrame:
    """Those of `changes` that add a biopsy before entry to a known patient, unless it could be the diagnostic one."""
    added = changes[(changes["kind"] == LATE_BIOPSY) & (changes["time"] < 0)]
    up_to_entry = records.biopsies.loc[records.biopsies["time"] <= 0, "id"].value_counts()
    return added[(added["id"].map(up_to_entry) > 1) | (added["time"] < -per_year(records.about.time_unit))]


def date_queries(today: Today, misdated: pd.DataFrame) -> pd.DataFrame:
    details = "A biopsy just added is dated before entry (" + today.when(misdated["id"], misdated["time"]) + ")"
    return _reason(misdated["id"], DATA_QUERY, details, [1] * len(misdated))


def model_queries(today: Today, history: History, unusable: pd.DataFrame) -> pd.DataFrame:
    """Those without a risk because of a value, as `unusable_values` lists them for `history`."""
    rows = unusable.drop_duplicates("row")
    details = [
        f"No risk: the model cannot take {today.records.about.name(one.name)} of {one.value}"
        for one in rows.itertuples()
    ]
    return _reason(history.rows["id"].iloc[rows["row"]], DATA_QUERY, details, [0] * len(rows))


def ended_deferrals(latest: pd.DataFrame, since: date, on: date) -> pd.DataFrame:
    """`latest` has each patient's last decision before this review."""
    rows = latest[latest["deferred_until"].between(pd.Timestamp(since), pd.Timestamp(on), inclusive="right")]
    detail = [f"Deferral ended {day(until)}" for until in rows["deferred_until"]]
    return _reason(rows["id"], DEFERRAL_ENDED, detail, (pd.Timestamp(on) - rows["deferred_until"]).dt.days)


def ordered(parts: Sequence[pd.DataFrame], today: Today, deferred: pd.Series, silent: dict[str, int]) -> pd.DataFrame:
    """All reasons of those under surveillance, most urgent first, with why each is `held` back, or "".

    Being lost stands for everything that is overdue. No deferral hides a new data query, a test to repeat, or a
    risk that has newly passed the threshold.
    `silent` has the days for which each silent site holds people back; whoever was overdue before stays on the list.
    """
    table = pd.concat([part for part in parts if len(part)] or [_reason([], "", [], [])], ignore_index=True)
    table = table[table["id"].isin(today.times.index)]
    is_lost = table["id"].isin(table.loc[table["reason"] == LOST, "id"])
    table = table[~(is_lost & table["reason"].isin([MARKER_OVERDUE, MRI_DUE, BIOPSY_OVERDUE, BIOPSY_ADVISED]))]
    people = today.records.people.loc[table["id"]].set_axis(table.index)
    is_late = table["reason"].isin([MARKER_OVERDUE, MRI_DUE, BIOPSY_OVERDUE, LOST])
    no_feed = is_late & (table["weight"] <= people["site"].map(silent).astype(float))
    is_news = table["reason"].isin([OVER_THRESHOLD, REPEAT_TEST]) | (
        (table["reason"] == DATA_QUERY) & (table["weight"] > 0)
    )
    put_off = table["id"].isin(deferred) & ~table["id"].isin(table.loc[is_news, "id"])
    table = table.assign(held=np.select([put_off, no_feed], [DEFERRED, SITE_SILENT], ""))
    keys = table.assign(rank=table["reason"].map(REASONS.index), label=people["label"])
    order = keys.sort_values(["rank", "weight", "label"], ascending=[True, False, True]).index
    return table.loc[order].reset_index(drop=True)


def _late(today: Today, due: pd.DataFrame, grace_days: int) -> pd.DataFrame:
    due = due.assign(days=today.days_since(due["id"], due["due"]) - grace_days)
    due = due[due["days"] > 0]
    return due.assign(when=today.when(due["id"], due["due"]))


def _reason(ids: Iterable[str], reason: str, detail: Iterable[str], weight: Iterable[float]) -> pd.DataFrame:
    table = pd.DataFrame({"id": list(ids), "reason": reason, "detail": list(detail), "weight": list(weight)})
    return table.astype({"id": object, "reason": object, "detail": object, "weight": float})
