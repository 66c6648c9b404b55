"""Settings as a notebook has them, made into those of an analysis file."""

from collections.abc import Iterable, Mapping
from datetime import datetime, time
from pathlib import Path
from typing import Annotated, Any, get_args, get_origin

import numpy as np
import pandas as pd

from cohortwatch.base import Frozen
from cohortwatch.cohort.cohort import Cohort
from cohortwatch.errors import SpecError, listing
from cohortwatch.formula.formulas import quoted
from cohortwatch.models.registry import FAMILIES, UNNAMED_FAMILY
from cohortwatch.models.spec import Marker

_COLLECTIONS = (list, tuple, set, frozenset, range, np.ndarray, pd.Series, pd.Index, pd.api.extensions.ExtensionArray)


def plain(value: Any) -> Any:
    """With NumPy's and pandas' own types as Python's."""
    if isinstance(value, Mapping):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, np.timedelta64):
        # Its `item` may be a bare count of years or nanoseconds, which would pass for the cohort's unit.
        return str(value)
    if isinstance(value, np.generic) or (isinstance(value, np.ndarray) and not value.ndim):
        return plain(pd.Timestamp(value)) if value.dtype.kind == "M" else value.item()
    if isinstance(value, _COLLECTIONS):
        return [plain(item) for item in value]
    if isinstance(value, datetime) and value.time() == time():
        return value.date()
    return str(value) if isinstance(value, Path) else value


def listed(value: Any) -> list[Any]:
    """One value stands for a list of one, and a text is one value."""
    several = isinstance(value, Iterable) and not isinstance(value, str | bytes | Mapping | Frozen)
    return [plain(item) for item in value] if several else [value]


def settings_for(kind: type[Frozen], given: Mapping[str, Any]) -> dict[str, Any]:
    fields = kind.model_fields
    return {key: _as(fields[key].annotation, value) if key in fields else value for key, value in plain(given).items()}


def with_formula(settings: dict[str, Any]) -> dict[str, Any]:
    """A list of covariates is their sum."""
    if not isinstance(terms := settings.get("covariates"), list):
        return settings
    formula = " + ".join(term if "(" in term else quoted(term) for term in map(str, terms))
    return settings | {"covariates": formula or "1"}


def model_settings(given: Mapping[str, Any]) -> dict[str, Any]:
    family = FAMILIES.get(str(given.get("family")), FAMILIES[UNNAMED_FAMILY])
    settings = with_formula(settings_for(family.spec, given))
    if not isinstance(settings.get("family") or "", str):
        raise SpecError(f"`family` is one name. Choose among {listing(FAMILIES, 20)}.")
    if settings.get("published") and (fixed := sorted({"covariates", "cause_covariates"} & set(settings))):
        raise SpecError(f"`{fixed[0]}` would do nothing: a published model has its own. Name the age column as `age`.")
    markers = [settings_for(Marker, one) if isinstance(one, dict) else one for one in settings.get("markers") or ()]
    return settings | ({"markers": markers} if "markers" in settings else {})


def numbers(value: Any, name: str) -> list[float]:
    """The finite numbers, none of them negative, of an argument that gives times."""
    items = listed(plain(value))
    if not all(isinstance(item, int | float) and not isinstance(item, bool) and 0 <= item < np.inf for item in items):
        raise SpecError(f"`{name}` takes numbers in the cohort's unit of time, finite and not negative.")
    return [float(item) for item in items]


def worker_count(value: Any) -> int:
    if not isinstance(count := plain(value), int) or count < 1:
        raise SpecError("`workers` is a whole number of processes, 1 or more.")
    return count


def require_cohort(value: object, name: str = "cohort") -> Cohort:
    if not isinstance(value, Cohort):
        raise SpecError(f"`{name}` must be a cohort, not a {type(value).__name__}. Make one with cohortwatch.load.")
    return value


def _as(annotation: Any, value: Any) -> Any:
    origin, parts = get_origin(annotation), get_args(annotation)
    if value is None:
        return value
    if origin is tuple and parts[-1] is Ellipsis:
        return listed(value)
    if origin is dict and isinstance(value, dict):
        return {key: _as(parts[1], item) for key, item in value.items()}
    if origin is Annotated or (len(parts) == 2 and type(None) in parts):
        return _as(parts[0], value)
    return value
