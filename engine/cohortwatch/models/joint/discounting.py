"""Values that Student's t errors discount.

The pull of a standardised residual x on the course is (df + 1) x / (df + x²). It peaks at √df and then falls, so a
still more alarming value gives a lower risk. A value counts as discounted once the pull is down to half its peak.
"""

import numpy as np
import pandas as pd

from cohortwatch.cohort.history import History
from cohortwatch.models.joint.model import JointModel
from cohortwatch.models.joint.prediction import TrajectoryPosterior, batches, marker_trajectories
from cohortwatch.models.markers import values_of
from cohortwatch.models.spec import Marker

_HALF_PULL = 2 + np.sqrt(3)
NONE_DISCOUNTED = pd.DataFrame(columns=["row", "marker", "time", "value"]).astype(
    {"row": np.intp, "time": float, "value": float}
)


def discounted_values(model: JointModel, history: History) -> pd.DataFrame:
    """Of each row's latest value of each marker. One on the harmless side of a declared direction is no alarm."""
    markers = [design.marker for design in model.structure.markers]
    parts = [_of_marker(model, history, k, marker) for k, marker in enumerate(markers) if marker.distribution == "t"]
    parts = [part for part in parts if len(part)]
    return pd.concat(parts).sort_values("row", kind="stable", ignore_index=True) if parts else NONE_DISCOUNTED


def _of_marker(model: JointModel, history: History, position: int, marker: Marker) -> pd.DataFrame:
    values = values_of(marker, history)
    latest = np.flatnonzero(np.diff(values.row, append=-1))
    row, time = values.row[latest], values.time[latest]
    course = np.empty(len(row))
    for batch in batches(history.take(row), 1):
        posterior = TrajectoryPosterior(model.structure, model.parameters, batch)
        course[batch.place] = list(marker_trajectories(posterior, time[batch.place, None]))[position][1][:, 0]
    residual = (values.y[latest] - course) / model.parameters.scales[position]
    alarming = residual * marker.sign if marker.sign else np.abs(residual)
    measured = history.measurements.loc[history.measurements["marker"] == marker.name, "value"].to_numpy()[latest]
    table = pd.DataFrame({"row": row, "marker": marker.name, "time": time, "value": measured})
    return table[alarming > _HALF_PULL * np.sqrt(marker.df)]
