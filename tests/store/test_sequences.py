"""Whatever a data manager does, in whatever order, the right data are current and closed reviews are intact."""

import random

import pytest

from cohortwatch.access.actor import local_actor
from cohortwatch.actions import reviewing, upkeep
from cohortwatch.clinic.inputs import review_inputs
from cohortwatch.clinic.review import review_of
from cohortwatch.store.cached import records_of
from tests.store.months import MAPPING, MONTHS, Clinic, tables

ME, MEN, STEPS = local_actor(), 24, 16
DATES = MONTHS[-9::2]


class Manager:
    """Does things to a store, and keeps by hand what should follow.

    loads: (month, slip) to snapshot, in the order in which they were last chosen. A slip is one mistyped PSA.
    """

    def __init__(self, clinic, rng):
        self.clinic, self.store, self.rng = clinic, clinic.store, rng
        self.loads, self.withdrawn, self.closed, self.erased, self.backups = {}, set(), {}, set(), []
        self._load((DATES[0], 0), MAPPING)

    @property
    def current(self):
        standing = [load for load in self.loads if load not in self.withdrawn]
        return max(reversed(standing), key=lambda load: load[0])

    def files(self, load):
        month = tables(load[0], MEN)
        # The first man is never erased, so that the slip always tells two loads apart.
        month["lab"].loc[month["lab"]["id"].idxmin(), "psa"] += load[1]
        return month

    def _load(self, load, mapping=None):
        snapshot = self.clinic.load(self.files(load), load[0], mapping, accept_changes=load in self.withdrawn).snapshot
        assert self.loads.pop(load, snapshot) == snapshot
        self.loads[load] = snapshot
        self.withdrawn.discard(load)

    def load(self):
        self._load((DATES[min(DATES.index(self.current[0]) + 1, len(DATES) - 1)], 0))

    def correct(self):
        self._load((self.current[0], self.rng.randrange(3)))

    def withdraw(self):
        if len(standing := [load for load in self.loads if load not in self.withdrawn]) > 1:
            self.withdrawn.add(load := self.rng.choice(standing))
            self.clinic.cohort.withdraw(self.loads[load], "Wrong")

    def reinstate(self):
        load = self.rng.choice(list(self.loads))
        self.clinic.cohort.reinstate(self.loads[load])
        self.loads[load] = self.loads.pop(load)
        self.withdrawn.discard(load)

    def close(self):
        if (snapshot := self.loads[self.current]) not in self.closed:
            reviewing.close(ME, review_inputs(self.store, "clinic"), "Team")
            self.closed[snapshot] = self.review(snapshot)

    def erase(self):
        label = self.rng.choice(sorted(set(self.files(self.current)["people"]["id"]) - self.erased)[1:])
        self.clinic.cohort.erase(self.rng.choice([label, label.lstrip("0")]))
        self.erased.add(label)

    def back_up(self):
        upkeep.back_up(self.store, ME, path := self.clinic.folder / f"backup-{len(self.backups)}")
        self.backups.append((path, dict(self.loads), set(self.withdrawn), dict(self.closed)))

    def restore(self):
        if self.backups:
            path, *state = self.rng.choice(self.backups)
            if self.rng.random() < 0.5:
                self.store.path.write_bytes(self.store.path.read_bytes()[:9000])
            upkeep.restore_backup(self.store, ME, path)
            self.loads, self.withdrawn, self.closed = (one.copy() for one in state)

    def review(self, snapshot):
        review = review_of(review_inputs(self.store, "clinic", None, snapshot))
        labels = review.reasons["id"].map(records_of(self.store, snapshot).people["label"])
        return review.closed.closed_at, review.totals, set(zip(labels, review.reasons["detail"], strict=True))

    def check(self):
        assert self.clinic.current.id == self.loads[self.current]
        records, sent = records_of(self.store, self.clinic.current.id).by_label(), self.files(self.current)
        assert set(records.people.index) == set(sent["people"]["id"]) - self.erased
        lab = sent["lab"][~sent["lab"]["id"].isin(self.erased)]
        assert sorted(records.measurements["value"]) == pytest.approx(sorted(lab["psa"]))
        for snapshot, (at, totals, reasons) in self.closed.items():
            assert self.review(snapshot) == (at, totals, {one for one in reasons if one[0] not in self.erased})


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 7))])
def test_random_sequences_end_with_the_right_data_and_every_closed_review(store, tmp_path, seed):
    manager = Manager(Clinic(store, tmp_path), rng := random.Random(seed))
    names = ["load", "correct", "withdraw", "reinstate", "close", "erase", "back_up", "restore"]
    steps = names * (STEPS // len(names))
    rng.shuffle(steps)
    for name in steps:
        getattr(manager, name)()
        manager.check()
