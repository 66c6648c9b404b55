"""The store's models, under the hospital's ids."""

from dataclasses import replace

import pandas as pd

from cohortwatch.access.actor import local_actor
from cohortwatch.actions.reading import read_cohort
from cohortwatch.api.cohorts import LoadedCohort
from cohortwatch.api.model import Model
from cohortwatch.clinic.inputs import ReviewInputs
from cohortwatch.errors import SpecError, listing
from cohortwatch.store.cached import run_of, scored_cohort
from cohortwatch.store.database import Store
from cohortwatch.store.runs import list_runs
from cohortwatch.store.settings import model_names
from cohortwatch.validation.result import Validation
from cohortwatch.words import model_title


def model_list(inputs: ReviewInputs) -> pd.DataFrame:
    """By id, the models of every question, oldest first. `approved` marks the one in force for that of `inputs`."""
    cohort, about = inputs.snapshot.cohort, inputs.snapshot.about
    names = model_names(inputs.store, cohort)
    lines = [
        {
            "id": entry.id,
            "name": names.get(entry.id) or model_title(entry.analysis, about),
            "event": entry.analysis.cohort.causes[0],
            "snapshot": entry.analysis.cohort.snapshot,
            "fitted": entry.made_at,
            "validated": entry.analysis.plan is not None,
            "approved": entry.id == inputs.run,
        }
        for entry in list_runs(inputs.store, cohort)
    ]
    columns = ["id", "name", "event", "snapshot", "fitted", "validated", "approved"]
    return pd.DataFrame(lines, columns=columns).set_index("id")


def find_model(inputs: ReviewInputs, wanted: Model | str | None) -> str:
    """The id of a stored model, given as itself, by id or by name; of the approved one for None."""
    models = model_list(inputs)
    if wanted is None:
        if inputs.run is None:
            raise SpecError("No model is approved for this question. Name one of those that models() lists.")
        return inputs.run
    key = wanted.result.id if isinstance(wanted, Model) else wanted
    found = models.index[(models.index == key) | (models["name"] == key)]
    if len(found) != 1:
        raise SpecError(
            f"The store has {len(found) or 'no'} such models of this cohort. Fit one with StoredCohort.fit, or give "
            f"one of the ids {listing(models.index, 10)}."
        )
    return str(found[0])


def stored_model(store: Store, run_id: str) -> Model:
    run = run_of(store, run_id)
    specs = filter(None, (run.analysis.cohort, run.analysis.external))
    cohorts = [read_cohort(store, local_actor(), str(spec.snapshot), spec.question) for spec in specs]
    labels = scored_cohort(store, run).people["label"]
    validation, comparator = (one and _by_label(one, labels) for one in (run.validation, run.comparator))
    run = replace(run, validation=validation, comparator=comparator)
    return Model(run, *(LoadedCohort.of(cohort, None) for cohort in cohorts))


def _by_label(validation: Validation, labels: pd.Series) -> Validation:
    def renamed(table: pd.DataFrame) -> pd.DataFrame:
        return table.assign(id=table["id"].map(labels)) if "id" in table else table

    tables = {name: renamed(table) for name, table in validation.tables.items()}
    return replace(
        validation, risks=renamed(validation.risks), visit_risks=renamed(validation.visit_risks), tables=tables
    )
