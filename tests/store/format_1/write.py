"""How `released.tar.xz` was made: run by the Python of release 0.1.0 (commit c5a089d), with an empty folder's name.

All of its people are simulated. `printed.json` holds what that release read back from its own store.
"""

import json
import sys
import tarfile
from datetime import date
from pathlib import Path

import numpy as np
import pandas as pd
from engine.access.links import list_links, make_link, revoke_link
from engine.access.listing import audit_table
from engine.access.serving import Serving, remember_serving
from engine.access.sharing import outside_scope, summary_to_share, team_scope
from engine.access.summaries import frozen_summary
from engine.analysis.file import Analysis, CohortSpec
from engine.analysis.joint import PRESETS
from engine.cli import cohortwatch
from engine.jobs.fitting import run_stored
from engine.jobs.studies import results_of, run_study
from engine.models.registry import fit_to_bytes
from engine.review.basis import basis_of
from engine.review.review import close_review, review_of, scored_review
from engine.review.rules import save_rules
from engine.schedules.protocols import PRIAS, SETTING
from engine.store import loads
from engine.store.approvals import approve
from engine.store.backup import backup
from engine.store.cached import fitted_cohort, records_of, run_of
from engine.store.database import Store
from engine.store.decisions import Decision, load_decisions, record_decision
from engine.store.links import record
from engine.store.settings import save_setting
from engine.store.snapshots import list_snapshots
from engine.studies.catalogue import settings_of
from engine.studies.surveillance import Design, simulate

OUT = Path(sys.argv[1]).resolve()
MONTHS = {"june": date(2025, 6, 30), "december": date(2025, 12, 31)}
STUDY = {"replications": 2}
SURVEILLANCE = """[cohort]
subjects = "june/people.csv"
visits = "june/lab.csv"
biopsies = "june/biopsies.csv"
time = "date"
entry = "entry"
end = "exit"
outcome = "status"
site = "site"
biopsy_result = "result"
units = { psa = "ng/mL" }
labels = { psa = "PSA" }
no_event = ["active", "lost", "progressed"]
biopsy_events = { progression = ["upgraded"] }
biopsy_no_event = ["negative"]
events = { treatment = ["treatment"] }
"""
EXACT = """[cohort]
subjects = "exact/subjects.csv"
visits = "exact/visits.csv"
end = "end"
outcome = "status"
no_event = ["well"]
events = { progression = ["progressed"], death = ["died"] }
"""


def command(*words):
    cohortwatch([str(word) for word in words], standalone_mode=False)


def write_extracts():
    design = Design(men=130, follow_up=(0.3, 7), treatment_rate=0.04, as_reported=True, sites=("Leeds", "York"))
    simulated = simulate(design.model_copy(update={"hazard_multiplier": 2}), 3)
    for month, cutoff in MONTHS.items():
        records, folder = simulated.extract(cutoff), OUT / month
        folder.mkdir()
        people = records.people.rename(columns={"entry_date": "entry"})
        exits = records.about.date_at(people["entry"], people["end"]).where(people["status"] != "active")
        people = people.assign(exit=exits, age=records.covariates["age"].round(1))
        people[["site", "entry", "exit", "status", "age"]].to_csv(folder / "people.csv")
        lab, biopsies = (
            rows.assign(date=records.about.date_at(rows["id"].map(people["entry"]), rows["time"]))
            for rows in (records.measurements.query("marker == 'psa'"), records.biopsies)
        )
        lab = lab.rename(columns={"value": "psa"})[["id", "date", "psa"]]
        (folder / "lab.csv").write_text(lab.to_csv(index=False) + "STRAY,2024-01-05,4.2\n")
        biopsies[["id", "date", "result"]].to_csv(folder / "biopsies.csv", index=False)
    rng, n = np.random.default_rng(7), 120
    age, level, slope = rng.normal(65, 6, n).round(1), rng.normal(2, 0.5, n), rng.normal(0.1, 0.15, n)
    progression = rng.exponential(7 * np.exp(-(level - 2) - 2 * slope - 0.04 * (age - 65)))
    times = np.column_stack([progression, rng.exponential(18, n), rng.uniform(5, 8, n)]) + 0.1
    status = np.array(["progressed", "died", "well"])[times.argmin(axis=1)]
    columns = {"age": age, "arm": rng.choice(["a", "b"], n), "end": times.min(axis=1).round(3), "status": status}
    subjects = pd.DataFrame({"id": range(n), **columns})
    visits = subjects[["id", "end"]].merge(pd.DataFrame({"time": [0, 0.5, 1, 2, 3]}), how="cross").query("time < end")
    trend = level[visits["id"]] + slope[visits["id"]] * visits["time"]
    visits["psa"] = np.exp(trend + rng.normal(0, 0.2, len(visits))).round(2)
    (OUT / "exact").mkdir()
    subjects.to_csv(OUT / "exact" / "subjects.csv", index=False)
    visits.drop(columns="end").to_csv(OUT / "exact" / "visits.csv", index=False)
    (OUT / "surveillance.toml").write_text(SURVEILLANCE)
    (OUT / "exact.toml").write_text(EXACT)


def fit(store, cohort, model, **tables):
    basis = basis_of(store, cohort)
    spec = CohortSpec.stored(basis.snapshot.id, basis.question)
    return run_stored(store, Analysis.model_validate({"cohort": spec, "model": model, **tables}))


def fit_all(store):
    marker = {"name": "psa", "transform": "log"}
    models = {family: {"covariates": "age + arm"} for family in ("cox", "fine-gray", "neural", "lda")}
    models["forest"] = {"covariates": "age + arm", "trees": 20}
    models |= {family: {"markers": [marker], "covariates": "age"} for family in ("joint", "binary")}
    models["classifier"] = {"markers": [marker | {"fixed": "time * group"}], "covariates": "age"}
    plans = {"cox": {"validate": {"method": "k-fold", "folds": 3, "horizons": [2]}}}
    runs = {name: fit(store, "exact", {"family": name, **keys}, **plans.get(name, {})) for name, keys in models.items()}
    return runs | {"biopsy": fit(store, "surveillance", {"covariates": "age", "markers": [PRESETS["psa"]]})}


def hold_review(store):
    basis = basis_of(store, "surveillance")
    patient = scored_review(basis).reasons["id"].iloc[0]
    decision = Decision(action="Book a biopsy", decided_by="The team", note="MRI.", deferred_until=date(2026, 3, 1))
    record_decision(store, basis.snapshot, patient, decision)
    record(store, "The team", "decided", decision.action, patient)
    close_review(basis, "The team")
    record(store, "The team", "closed review", basis.snapshot.id)
    return basis


def share(store, basis):
    summary = summary_to_share(basis, None, 10)
    named = list(basis.records().people["label"].sort_values()[:2])
    scopes = {
        "team": team_scope("A colleague"),
        "viewer": outside_scope("viewer", "A funder", basis, summary),
        "clinician": outside_scope("clinician", "York clinic", basis, summary, ["York"], named),
        "revoked": team_scope("A leaver"),
    }
    secrets = {name: make_link(store, scope, "The team", 366) for name, scope in scopes.items()}
    revoke_link(store, list_links(store)[0].id, "The team")
    return secrets, named[0]


def table(frame):
    return json.loads(frame.to_json(orient="split", index=False, date_format="iso", double_precision=15))


def read_back(store, runs):
    printed = {"snapshots": {}, "runs": {}, "reviews": {}}
    for one in list_snapshots(store):
        records = records_of(store, one.id)
        printed["snapshots"][one.id] = {
            "cohort": one.cohort,
            "cutoff": str(one.about.cutoff),
            "people": len(records.people),
            "biopsies": len(records.biopsies),
            "sum_of_values": records.measurements["value"].sum(),
            "sum_of_ages": records.covariates["age"].sum(),
            "queries": table(loads.load_account(store, one.id).queries),
        }
        if one.cohort == "surveillance":
            review = review_of(basis_of(store, one.cohort, None, one.id))
            frames = {name: table(getattr(review, name)) for name in ("reasons", "scores")}
            printed["reviews"][one.id] = {"totals": review.totals.model_dump(mode="json"), **frames}
    for name, id in runs.items():
        run = run_of(store, id)
        cohort = fitted_cohort(store, run).by_label()
        (OUT / f"{name}.npz").write_bytes(fit_to_bytes(run.fit))
        printed["runs"][name] = {
            "id": id,
            "estimates": table(run.fit.summary.table()),
            "risks": table(run.fit.predict(cohort.history(1.0, cohort.at_risk(1.0).sort_values()[:4]), [2.0], False)),
            "metrics": run.validation and table(run.validation.metrics),
        }
    viewer = next(link.scope for link in list_links(store) if link.scope.role == "viewer")
    return printed | {
        "decisions": table(load_decisions(store, "surveillance")),
        "audit": table(audit_table(store)),
        "links": {link.id: link.scope.model_dump(mode="json") for link in list_links(store)},
        "shared": frozen_summary(store, viewer.cohort, viewer.shared).model_dump(mode="json"),
        "mapping": loads.mapping_file(store, "surveillance"),
    }


def main():
    store = Store()
    write_extracts()
    command("import", "Exact", "--mapping", OUT / "exact.toml")
    command("import", "Surveillance", "--mapping", OUT / "surveillance.toml", "--cutoff", MONTHS["june"])
    runs = fit_all(store)
    save_setting(store, "surveillance", SETTING, PRIAS.model_dump(mode="json"))
    save_rules(store, "surveillance", "main", {"threshold": 0.15})
    remember_serving(store, Serving(8600))
    approve(store, run_of(store, runs["biopsy"]), "The team", "First model.")
    hold_review(store)
    command("import", "surveillance", OUT / "december", "--cutoff", MONTHS["december"])
    secrets, erased = share(store, hold_review(store))
    command("erase", "surveillance", "--id", erased, "--yes")
    study = settings_of("binary", **STUDY, **json.loads(sys.argv[2]))
    run_study(store, study)
    printed = read_back(store, runs) | {"secrets": secrets, "erased": erased}
    printed["study"] = {"settings": study.model_dump(mode="json"), "results": table(results_of(store, study).table)}
    (OUT / "printed.json").write_text(json.dumps(printed))
    backup(store, OUT / "backup.duckdb")
    with tarfile.open(OUT.with_name("released.tar.xz"), "w:xz", preset=9) as archive:
        for path in [*sorted(OUT.iterdir()), store.path]:
            archive.add(path, path.name)


if __name__ == "__main__":
    main()
