"""The simulation studies at the papers' sizes, on two cores, each from an empty store."""

from collections.abc import Iterator
from functools import partial
from tempfile import TemporaryDirectory

import pandas as pd

from benchmarks.harness import Measurement, within
from cohortwatch.actions.studies import results_of, run_study
from cohortwatch.store.database import Store
from cohortwatch.studies.catalogue import STUDIES, Study, settings_of
from cohortwatch.studies.replications import ERRORS_ALLOWED
from cohortwatch.studies.screening_study import gains


def measure() -> Iterator[Measurement]:
    yield from screening()
    yield from binary()
    yield from policies()


def screening() -> Iterator[Measurement]:
    taken, results = _timed("One screening scenario, 173,250 fits", settings_of("screening", "one-scenario"), 120)
    yield taken
    for measure in ("auc", "efficiency", "sensitivity"):
        steps = gains(results, measure)
        least, held = steps.loc[steps["gain"].idxmin()], int((steps["gain"] > 0).sum())
        what = f"The paper's orderings, {measure} (least: {least['step']}, {least['gain']:.4f} ± {least['se']:.4f})"
        yield Measurement(what, held, "steps", target=f"all {len(steps)}", met=held == len(steps))
    larger = settings_of("screening", "one-scenario", men=1650, replications=2)
    yield _timed("Two screening replications of 1,650 men", larger)[0]


def binary() -> Iterator[Measurement]:
    yield _timed("Yes/no outcome, likelihood methods, 800 fits", settings_of("binary", "likelihood"))[0]
    yield _timed("Yes/no outcome, one replication of the paper's 16 fits", settings_of("binary", replications=1))[0]


def policies() -> Iterator[Measurement]:
    yield _timed("Policy study, one replication", settings_of("policies", replications=1), 30)[0]
    taken, results = _timed("Policy study, 50 replications", study := settings_of("policies", "short"))
    yield taken
    summary = STUDIES["policies"].summary(study, results)
    own = summary[summary["policy"] == "Personalised"].set_index("measure")
    for measure, what, unit, most in (
        ("biopsies", "Personalised policy", "biopsies a man", 4.0),
        ("delay_against", "Its mean delay less PRIAS's", "years", 0.02),
    ):
        value, error = own.loc[measure, ["estimate", "se"]]
        yield Measurement(f"{what} (± {error:.3f})", value, unit, target=f"at most {most}", met=value <= most)
    for line in summary[summary["policy"].str.endswith("protocol")].dropna().itertuples():
        target = f"{line.published} ± {ERRORS_ALLOWED * line.se:.2f}"
        unit = "years" if line.measure == "delay" else "biopsies"
        yield Measurement(f"{line.policy}, {line.measure}", line.estimate, unit, target=target, met=bool(line.agrees))


def _timed(what: str, study: Study, limit: float | None = None) -> tuple[Measurement, pd.DataFrame]:
    with TemporaryDirectory() as folder:
        store = Store(folder)
        taken = within(what, partial(run_study, store, study, 2), limit)
        return taken, results_of(store, study).table
