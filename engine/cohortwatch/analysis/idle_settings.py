"""Refusing settings that would do nothing. A stored analysis is never put to this, so that it always opens."""

from collections.abc import Iterator, Mapping

from cohortwatch.analysis.file import Analysis
from cohortwatch.analysis.plan import Plan
from cohortwatch.base import Frozen
from cohortwatch.cohort.cohort import Cohort
from cohortwatch.errors import SpecError
from cohortwatch.models.misses import for_model
from cohortwatch.models.spec import Marker, ModelSpec

_METHODS_OF = {
    "folds": ("k-fold", None),
    "resamples": ("bootstrap",),
    "test_share": ("split",),
    "site": ("by-site", "k-fold", "split", None),
}
_OF_ALARMS = ("cutoff", "specificity", "alarm_for", "subsets")


def refuse_idle_settings(analysis: Analysis, cohort: Cohort) -> None:
    spec = analysis.model
    in_model = spec.idle_settings()
    # Reading the cohort's scans takes time, and the form asks at every change.
    if _is_changed(spec, "imputations") and spec.draws_onsets(for_model(spec, cohort)):
        in_model.pop("imputations", None)
    idle = [*_changed(spec, in_model)]
    for marker in spec.markers:
        idle += _changed(marker, _idle_in_marker(marker, spec), f" of '{marker.name}'")
    if analysis.plan:
        idle += _changed(analysis.plan, _idle_in_plan(analysis.plan, spec))
    if idle:
        raise SpecError(f"{' '.join(idle)} Remove {'it' if len(idle) == 1 else 'them'}, or change the rest.")


def _is_changed(settings: Frozen, key: str) -> bool:
    return bool(getattr(settings, key) != type(settings).model_fields[key].default)


def _changed(settings: Frozen, idle: Mapping[str, str], whose: str = "") -> Iterator[str]:
    for key, reason in idle.items():
        if _is_changed(settings, key):
            yield f"`{key}`{whose} would do nothing: {reason}."


def _idle_in_marker(marker: Marker, spec: ModelSpec) -> dict[str, str]:
    unread = set(Marker.model_fields) - {"name", "choose", *spec.marker_settings}
    idle = dict.fromkeys(sorted(unread), f"the {spec.title} has no such setting")
    return idle if marker.distribution == "t" or "df" in idle else idle | {"df": 'it is for distribution = "t"'}


def _idle_in_plan(plan: Plan, spec: ModelSpec) -> dict[str, str]:
    idle = {key: f'it is for method = "{fits[0]}"' for key, fits in _METHODS_OF.items() if plan.method not in fits}
    return idle if spec.updates else idle | dict.fromkeys(_OF_ALARMS, "alarms need a model with markers")
