"""A small clinic in which nobody needs attention until a test plants a reason."""

from dataclasses import dataclass, replace
from datetime import date

import pandas as pd

from cohortwatch.access.actor import local_actor
from cohortwatch.actions.approving import approve
from cohortwatch.analysis.file import Analysis, CohortSpec
from cohortwatch.base import checked
from cohortwatch.clinic.inputs import review_inputs
from cohortwatch.cohort.question import Question
from cohortwatch.cohort.records import Metadata, make_records
from cohortwatch.models.joint.simulation import with_hazard_times
from cohortwatch.models.registry import fit_model
from cohortwatch.schedules.protocols import SETTING, SurveillanceProtocol, Timetable
from cohortwatch.store.cached import cohort_of, records_of
from cohortwatch.store.runs import save_run
from cohortwatch.store.settings import save_question, save_setting
from cohortwatch.store.snapshots import save_snapshot
from cohortwatch.validation.result import Run

JUNE, AUGUST, SEPTEMBER = date(2025, 6, 30), date(2025, 8, 31), date(2025, 9, 30)
YEAR = 365.25
LAST_EVENT_DAY = 3287
QUESTION = Question(
    title="Progression",
    biopsy_events={"progression": ("upgraded",)},
    biopsy_no_event=("negative",),
    events={"treatment": ("treated",), "death": ("died",)},
    no_event=("active", "Withdrew"),
)
PROTOCOL = SurveillanceProtocol(
    name="Quarterly", visits={"psa": Timetable(then_every=0.25)}, biopsies=Timetable(times=(1, 4)), minimum_gap=1
)


@dataclass
class Extract:
    """Sixty men, A00 to A29 and B00 to B29, with a PSA of 5 every quarter and a negative biopsy at one year.

    A99 progressed after nine years, long ago, so a model of this clinic reaches that far.
    """

    cutoff: date

    def __post_init__(self):
        entries = {
            f"{site}{n:02}": pd.Timestamp("2023-10-01") + pd.Timedelta(days=3 * n) for site in "AB" for n in range(30)
        }
        self.people = pd.DataFrame({"entry_date": pd.Series(entries), "status": "active", "age": 65.0, "end": None})
        self.people["site"] = self.people.index.str[0]
        self.psa = {
            (man, day): 5.0
            for man, entry in entries.items()
            for day in (round(quarter * YEAR / 4) for quarter in range(12))
            if day <= (pd.Timestamp(self.cutoff) - entry).days
        }
        self.biopsies = dict.fromkeys(((man, 365) for man in entries), "negative")
        self.people.loc["A99"] = self.people.loc["A00"]
        self.people.loc["A99", "entry_date"] = pd.Timestamp("2010-01-01")
        self.psa["A99", 0] = 5.0
        self.biopsies |= {("A99", 3000): "negative", ("A99", LAST_EVENT_DAY): "upgraded"}

    def days_of(self, man):
        return [day for who, day in self.psa if who == man]

    def forget_psa(self, men, since):
        entry = self.people["entry_date"]
        self.psa = {
            (man, day): value
            for (man, day), value in self.psa.items()
            if man not in men or entry[man] + pd.Timedelta(days=day) <= pd.Timestamp(since)
        }

    def leave(self, man, status):
        self.people.loc[man, ["status", "end"]] = status, (max(self.days_of(man)) + 1) / YEAR

    def records(self):
        def long(values, name):
            return pd.DataFrame(
                [(man, day / YEAR, one) for (man, day), one in values.items()], None, ["id", "time", name]
            )

        about = Metadata(title="Clinic", cutoff=self.cutoff)
        people = self.people.reset_index(names="id")
        return make_records(about, people, long(self.psa, "psa"), long(self.biopsies, "result"))


def load(store, extract):
    save_question(store, "clinic", "main", QUESTION)
    save_setting(store, "clinic", SETTING, PROTOCOL.model_dump(mode="json"))
    return save_snapshot(store, "clinic", extract.records())


def latest(store):
    return review_inputs(store, "clinic")


def stored_run(store, snapshot, hazard=1, borrowed=False):
    """The published model, as though it had been fitted here unless `borrowed`."""
    model = {"published": "prias", "markers": [{"name": "psa"}]}
    settings = {"cohort": CohortSpec.stored(snapshot, QUESTION), "model": model, "seed": hazard + 100 * borrowed}
    analysis = checked(Analysis, settings)
    fit = with_hazard_times(fit_model(analysis.model, cohort_of(store, snapshot, QUESTION)), hazard)
    run = Run(analysis.run_id, analysis, fit)
    run = replace(run, fit=fit.model_copy(update={"summary": fit.summary.model_copy(update={"borrowed": borrowed})}))
    save_run(store, run)
    return run


def approved(store, snapshot, hazard=1):
    approve(store, local_actor(), run := stored_run(store, snapshot, hazard), "Team")
    return run


def key_of(store, man):
    people = records_of(store, latest(store).snapshot.id).people
    return people.index[people["label"] == man].item()


def labelled(store, rows, *columns):
    """Rows of a review as a sorted list of the hospital's id and some columns."""
    return sorted(
        zip(rows["id"].map(latest(store).records().people["label"]), *(rows[name] for name in columns), strict=True)
    )
