"""Choosing each marker's scale from its values: as measured, their square root, or their logarithm.

The likelihood of a mixed model of the transformed values, times the transform's Jacobian, is one of the values as
measured, and so can be compared across transforms (Box and Cox, JRSS B 1964). A change of unit shifts all three alike.
It is taken over the positive values, so that a stray zero or negative one has no say. No outcome is used.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from cohortwatch.cohort.cohort import Cohort
from cohortwatch.models.contract import Fit, members_of
from cohortwatch.models.spec import Marker, Transform
from cohortwatch.models.staying import once_a_fold
from cohortwatch.numerics.arrays import Floats, Ints, Mask
from cohortwatch.numerics.random_lines import fit_random_lines

_CANDIDATES: tuple[Transform, ...] = ("none", "sqrt", "log")
_SCALE_WORDS = {"none": "as measured", "sqrt": "on the square-root scale"}
# Up to this share of values, or this many, may be negative on a scale that is really positive.
_STRAY_SHARE, _STRAY_VALUES = 0.02, 2
_FEWEST_DISTINCT = 5
# The gain in log likelihood for which a marker is transformed.
_WORTH_IT = 2.0
_BLOCKS = 10


def with_chosen_transforms(markers: Sequence[Marker], cohort: Cohort) -> tuple[Marker, ...]:
    """Those that leave the transform to the data get one, and with it a `floor` that lets it take any value."""
    open_names = [marker.name for marker in markers if "transform" in marker.choose]
    if not open_names:
        return tuple(markers)
    table = cohort.measurements
    position = pd.Index(open_names).get_indexer(table["marker"])
    value = table["value"].to_numpy(float)
    floors = np.full(len(open_names), np.nan)
    for number, own in pd.Series(position).groupby(position).indices.items():
        if number >= 0:
            floors[number] = _floor(value[own])
    used = (position >= 0) & (value > 0) & ~np.isnan(floors)[position]
    gains = np.zeros((len(_CANDIDATES), len(open_names)))
    if used.any():
        person, time = table["subject"].to_numpy()[used], table["time"].to_numpy(float)[used]
        gains = _log_likelihoods(position[used], person, time, value[used], len(open_names))
    gains[0] += _WORTH_IT
    chosen = {
        name: {"transform": _CANDIDATES[best], "floor": float(floor) if best else None}
        for name, best, floor in zip(
            open_names, np.where(np.isnan(floors), 0, gains.argmax(axis=0)), floors, strict=True
        )
    }
    return tuple(marker.model_copy(update=chosen.get(marker.name, {})) for marker in markers)


def transforms_without(fit: Fit, cohort: Cohort, folds: Ints, left_out: Ints) -> dict[tuple[Marker, ...], Mask]:
    """Each choice that is made without a fold, and which of the folds `left_out` have it.

    Many folds, as in leave-one-out, are dealt into a few blocks, and a fold goes by the choice made without its block.
    """
    markers = tuple(fit.spec.markers)
    if not any("transform" in marker.choose for marker in markers):
        return {markers: np.ones(len(left_out), dtype=bool)}
    table, blocks, choices = cohort.measurements, folds % _BLOCKS, defaultdict(list)

    def choose(new: Ints) -> list[tuple[Marker, ...]]:
        others = (replace(cohort, measurements=table[blocks[table["subject"]] != block]) for block in new)
        return [with_chosen_transforms(markers, one) for one in others]

    asked = np.unique(left_out % _BLOCKS)
    for block, choice in zip(asked, once_a_fold(fit, cohort, (Marker, blocks.tobytes()), asked, choose), strict=True):
        choices[choice].append(block)
    return {choice: np.isin(left_out % _BLOCKS, own) for choice, own in choices.items()}


def stray_values(values: Floats) -> Mask:
    """The zeros and negative values, where those are so few that the marker's scale is really positive."""
    odd = values <= 0
    return odd & (odd.sum() <= _most_strays(values))


def _most_strays(values: Floats) -> float:
    return max(_STRAY_SHARE * len(values), _STRAY_VALUES)


def _floor(values: Floats) -> float:
    """The lowest positive value or, where zeros are common and so mean something, half of it. NaN: do not transform."""
    positive, stray = values[values > 0], _most_strays(values)
    if (values < 0).sum() > stray or len(np.unique(positive)) < _FEWEST_DISTINCT:
        return np.nan
    return float(positive.min() / (2 if len(values) - len(positive) > stray else 1))


def _log_likelihoods(marker: Ints, person: Ints, time: Floats, value: Floats, markers: int) -> Floats:
    """(candidates, markers)"""
    count, logs = np.maximum(np.bincount(marker, minlength=markers), 1), np.log(value)
    time = time / (np.abs(time).max() or 1)
    likelihoods = []
    for y, log_slope in ((value, 0 * logs), (2 * np.sqrt(value), -logs / 2), (logs, -logs)):
        centred = y - (np.bincount(marker, y, markers) / count)[marker]
        spread = np.sqrt(np.maximum(np.bincount(marker, centred**2, markers) / count, 1e-300))
        lines = fit_random_lines(marker, person, time, centred / spread[marker], markers)
        likelihoods.append(lines.log_likelihood - count * np.log(spread) + np.bincount(marker, log_slope, markers))
    return np.array(likelihoods)


def choice_notes(fit: Fit, cohort: Cohort) -> list[str]:
    """What the data chose, and which values a floor raised."""
    if not (markers := fit.spec.markers):
        return []
    modelled, alike, raised = _as_modelled(fit), defaultdict(list), []
    for marker in (modelled[one.name] for one in markers):
        said = [_SCALE_WORDS.get(marker.transform, f"on the {marker.transform} scale")] if marker.choose else []
        said += [f"trend {marker.fixed}, differing by {marker.random}"] if "trend" in marker.choose else []
        said += [f"{marker.distribution} errors"] if "distribution" in marker.choose else []
        alike[", ".join(said)].append(marker.name)
    parts = [f"{', '.join(names)} {said}" for said, names in alike.items() if said]
    if floors := {marker.name: marker.floor for marker in markers if marker.floor is not None}:
        table = cohort.measurements
        below = table["value"] < table["marker"].map(pd.Series(floors, dtype=float))
        for name, count in table.loc[below, "marker"].value_counts().items():
            raised.append(f"Values of {name} under {floors[name]:g} count as {floors[name]:g}: {count:,}.")
    return ([f"Chosen from the data: {'; '.join(parts)}."] if parts else []) + raised


def _as_modelled(fit: Fit) -> dict[str, Marker]:
    """Each marker as the first member that has it takes it, with only the choices that this member can make."""
    members = members_of(fit)
    if members[0] is not fit:
        return {name: marker for member in members[::-1] for name, marker in _as_modelled(member).items()}
    choices = fit.spec.choices
    return {
        marker.name: marker.model_copy(update={"choose": tuple(one for one in marker.choose if one in choices)})
        for marker in fit.spec.markers
    }
