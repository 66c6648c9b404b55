"""Why someone under surveillance has no risk."""

from collections.abc import Collection

import numpy as np
import pandas as pd

from cohortwatch.clinic.risk import RiskModel
from cohortwatch.clinic.unusable import unusable_values
from cohortwatch.cohort.history import History
from cohortwatch.cohort.records import Metadata
from cohortwatch.models.registry import inputs_of
from cohortwatch.words import duration

UNSCORED_COLUMNS = ["id", "reason", "detail"]
TO_REPEAT, UNUSABLE, LACKING, PAST_REACH, OUTSIDE = (
    "A test to repeat",
    "An unusable value",
    "A missing value",
    "Past the model's reach",
    "Outside the model",
)


def why_unscored(
    model: RiskModel, history: History, about: Metadata, horizon: float, to_repeat: Collection[str]
) -> pd.DataFrame:
    """UNSCORED_COLUMNS, with one line or more for each row of `history`. What the clinic can mend comes first."""
    ids, spec, as_of = history.rows["id"].to_numpy(), model.fit.spec, history.as_of
    found = [
        (id, TO_REPEAT, "A result is in doubt, so a risk under the threshold is withheld")
        for id in ids[history.rows["id"].isin(to_repeat)]
    ]
    for one in unusable_values(model.fit, model.needs or {}, history).drop_duplicates(["row", "name"]).itertuples():
        found.append((ids[one.row], UNUSABLE, f"The model cannot take {about.name(one.name)} of {one.value}"))

    needed = [] if spec.impute else sorted(inputs_of(model.fit) & set(history.covariates))
    absent = {about.name(name): history.covariates[name].isna().to_numpy() for name in needed}
    absent |= {about.name(name): ~np.isfinite(history.first_seen([name])) for name in spec.carried}
    if markers := [name for name in spec.marker_names if name not in spec.carried]:
        absent[f"a result of {' or '.join(map(about.name, markers))}"] = ~history.has_values(markers)
    found += [(id, LACKING, f"The model needs {name}") for name, rows in absent.items() for id in ids[rows]]

    past = model.past_reach(as_of) if model.target.by_class else np.isnan(model.ahead(as_of, horizon))
    for id, time in zip(ids[past], as_of[past], strict=True):
        since, reach = (duration(one, about.time_unit) for one in (time, model.reach))
        found.append((id, PAST_REACH, f"{since} from entry, and the model looks no further than {reach}"))

    explained = {id for id, *_ in found}
    beyond = "The model was fitted to too few like this patient, in age or in group"
    found += [(id, OUTSIDE, beyond) for id in ids if id not in explained]
    return pd.DataFrame(found, columns=UNSCORED_COLUMNS, dtype=object)
