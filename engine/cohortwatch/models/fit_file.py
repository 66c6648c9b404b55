"""A fit as a file, `fit.npz`: its arrays and a JSON document. Nothing is pickled."""

import io
import json
from collections.abc import Callable
from typing import Any, cast
from zipfile import BadZipFile

import numpy as np

from cohortwatch.errors import DataError
from cohortwatch.models.contract import Fit
from cohortwatch.models.registry import fitter_of
from cohortwatch.models.upgrades import drop_search_starts, keep_sums_of_conditions

# Given the family's name, it rewrites the fit's JSON document and the arrays that this names, in place.
Upgrader = Callable[[str, dict[str, Any], dict[str, np.ndarray]], None]

# By the format that each leads to. One that has been released never changes.
UPGRADERS: dict[int, Upgrader] = {2: keep_sums_of_conditions, 3: drop_search_starts}


def fit_format() -> int:
    return max(UPGRADERS, default=1)


def fit_to_bytes(fit: Any) -> bytes:
    arrays: dict[str, Any] = {}
    document = fit.model_dump_json(context=arrays)
    header = json.dumps({"format": fit_format(), "family": fit.spec.family, "imputed": fit.spec.impute})
    texts = {name: np.frombuffer(text.encode(), np.uint8) for name, text in (("header", header), ("fit", document))}
    np.savez_compressed(buffer := io.BytesIO(), allow_pickle=False, **arrays, **texts)
    return buffer.getvalue()


def fit_from_bytes(data: bytes) -> Fit:
    """A fit of an older format is upgraded as it is read, so the file, or the store's copy, stays as it was saved."""
    try:
        with np.load(io.BytesIO(data), allow_pickle=False) as archive:
            arrays = dict(archive)
        header, text = json.loads(arrays.pop("header").tobytes()), arrays.pop("fit").tobytes()
    except (ValueError, KeyError, TypeError, EOFError, BadZipFile):
        raise DataError("This file is damaged, or no model that Cohortwatch saved. Name a fit.npz.") from None
    if header["format"] > fit_format():
        raise DataError("This model was saved by a newer Cohortwatch. Upgrade to open it.")
    if header["format"] < fit_format():
        document = json.loads(text)
        for number in range(header["format"] + 1, fit_format() + 1):
            UPGRADERS[number](header["family"], document, arrays)
        text = json.dumps(document)
    kind = fitter_of(header["family"], header.get("imputed", False)).kind
    return cast(Fit, kind.model_validate_json(text, context=arrays))
