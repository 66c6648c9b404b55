"""Design matrices. What a formula learns from data (knots, levels, centres) is plain data, so a fit can save it."""

import ast
from collections.abc import Mapping, Sequence
from functools import lru_cache
from itertools import product
from typing import Any, Literal

import numpy as np
import pandas as pd

from cohortwatch.base import Frozen
from cohortwatch.errors import DataError, SpecError, listing
from cohortwatch.formula import expressions, formulas
from cohortwatch.formula.splines import natural_spline, orthogonal_coefficients
from cohortwatch.numerics.arrays import Floats, Ints

MOST_LEVELS = 100
MOST_STRATA = 1000
MOST_COLUMNS = 1000
MOST_DEGREES = 20
_ARGUMENTS = {
    "ns": ("df", "knots", "bounds", "upto"),
    "poly": ("degree",),
    "center": (),
    "scale": (),
    "C": ("ref",),
    "strata": (),
}

# Equal-length arrays by name, or a DataFrame.
Columns = Mapping[str, Any]


class Factor(Frozen):
    """One expression of a formula, with what it learned. `formula` is what is worked out, if not the `label`."""

    label: str
    formula: str = ""
    kind: Literal["number", "category", "ns", "poly"] = "number"
    levels: tuple[str, ...] = ()
    knots: tuple[float, ...] = ()
    bounds: tuple[float, ...] = ()
    centre: float = 0.0
    scale: float = 1.0
    coefficients: tuple[tuple[float, ...], ...] = ()

    @property
    def names(self) -> list[str]:
        name = _name(self.label)
        if self.kind == "number":
            return [name]
        count = len(self.knots) + 1 if self.kind == "ns" else len(self.coefficients) - 1
        return [f"{name}[{part}]" for part in self.levels or range(1, count + 1)]

    def values(self, columns: Columns, rows: int) -> Floats:
        """(rows, len(names)); a category has a column for every level."""
        raw = _raw(self.formula or self.label, columns, rows)
        if self.kind == "category":
            return np.eye(len(self.levels)).take(self.positions(raw), axis=0)
        x = (_numbers(self.label, raw) - self.centre) / self.scale
        if self.kind == "ns":
            return natural_spline(x, self.knots, self.bounds)
        if self.kind == "poly":
            return np.vander(x, len(self.coefficients), increasing=True) @ np.array(self.coefficients)
        return x[:, None]

    def positions(self, raw: Any) -> Ints:
        """Of each value of a category among its levels."""
        index, seen = _categories(self.label, raw)
        position = {expressions.code(level): n for n, level in enumerate(self.levels)}
        if unseen := [level for level in seen if expressions.code(level) not in position]:
            raise DataError(
                f"'{self.label}' has the category {listing(unseen)}, which the model was not fitted on (it knows "
                f"{listing(self.levels)}). Merge it with another category, or make those people ineligible."
            )
        return np.array([position[expressions.code(level)] for level in seen], dtype=np.intp)[index]


class Design(Frozen):
    """Categories are coded as in R: against their first level, unless the term without them is absent.

    strata: the factors whose combinations each have a baseline hazard. They have no columns.
    """

    terms: tuple[formulas.Term, ...]
    factors: dict[str, Factor]
    strata: tuple[Factor, ...] = ()

    @property
    def names(self) -> list[str]:
        return [name for term in self.terms for name in self.names_of(term)]

    def names_of(self, term: formulas.Term) -> list[str]:
        parts = [self.factors[label].names[self._first(term, label) :] for label in term]
        return [":".join(names) or "Intercept" for names in product(*parts)]

    def without_intercept(self) -> "Design":
        """For a model with a baseline of its own. Categories keep their reference level."""
        return self.model_copy(update={"terms": tuple(term for term in self.terms if term)})

    def matrix(self, columns: Columns, rows: int) -> Floats:
        """(rows, len(names))."""
        values = {label: factor.values(columns, rows) for label, factor in self.factors.items()}
        blocks = [np.empty((rows, 0))]
        for term in self.terms:
            block, *others = [values[label][:, self._first(term, label) :] for label in term] or [np.ones((rows, 1))]
            for part in others:
                block = (block[:, :, None] * part[:, None, :]).reshape(rows, block.shape[1] * part.shape[1])
            blocks.append(block)
        return np.concatenate(blocks, axis=1)

    @property
    def stratum_names(self) -> list[str]:
        """One, which is empty, without strata."""
        return [", ".join(levels) for levels in product(*(factor.levels for factor in self.strata))]

    def stratum(self, columns: Columns, rows: int) -> Ints:
        """Each row's position among `stratum_names`."""
        number = np.zeros(rows, dtype=np.intp)
        for factor in self.strata:
            number = number * len(factor.levels) + factor.positions(_raw(factor.label, columns, rows))
        return number

    @property
    def variables(self) -> set[str]:
        labels = [*self.factors, *(factor.label for factor in self.strata)]
        return set().union(*(expressions.variables(expressions.parse(label)) for label in labels))

    @property
    def levels(self) -> dict[str, tuple[str, ...]]:
        """For `learn_design` to keep in a refit, so that a rare category may fall wholly in the held-out fold."""
        return {factor.label: factor.levels for factor in (*self.factors.values(), *self.strata)}

    def _first(self, term: formulas.Term, label: str) -> int:
        rest = set(term) - {label}
        return int(self.factors[label].kind == "category" and (not rest or any(rest == set(t) for t in self.terms)))


def learn_design(
    formula: str, columns: Columns, rows: int, levels: Mapping[str, Sequence[str]] | None = None
) -> Design:
    """Learn knots, centres and levels. `levels` fixes a category's order; otherwise it is alphabetical."""
    terms = tuple(term for term in formulas.terms(formula) if not formulas.is_strata(term))
    apart = dict.fromkeys(label for term in formulas.terms(formula) if formulas.is_strata(term) for label in term)
    strata = tuple(_learn(label, columns, rows, levels or {}) for label in apart)
    if np.prod([len(factor.levels) for factor in strata], dtype=float) > MOST_STRATA:
        raise SpecError(f"The formula '{formula}' gives over {MOST_STRATA} strata. Use fewer, or group their levels.")
    labels = dict.fromkeys(label for term in terms for label in term)
    factors = {label: _learn(label, columns, rows, levels or {}) for label in labels}
    design = Design(terms=terms, factors=factors, strata=strata)
    if () not in terms and any(len(term) == 1 and design.factors[term[0]].levels for term in terms):
        raise SpecError(f"The formula '{formula}' has a category but no intercept. Remove its '0 +' or '- 1'.")
    if sum(np.prod([len(design.factors[label].names) for label in term]) for term in terms) > MOST_COLUMNS:
        raise SpecError(f"The formula '{formula}' gives over {MOST_COLUMNS} columns. Use fewer interactions.")
    return design


def discrete_values(label: str, columns: Columns, rows: int) -> Any:
    """The values of a factor that is a category or takes only two; None for any other."""
    function, raw = _call(label)[0], _raw(label, columns, rows)
    is_discrete = function == "C" or (not function and (raw.dtype.kind in "OU" or pd.Series(raw).nunique() == 2))
    return np.asarray(raw) if is_discrete else None


def not_finite(label: str, columns: Columns, rows: int) -> np.ndarray:
    """The rows for which a factor of numbers has no value, as under the logarithm of zero."""
    return ~np.isfinite(np.asarray(_raw(label, columns, rows), dtype=float))


@lru_cache(maxsize=1024)
def _name(label: str) -> str:
    """The levels of C(arm, ref="placebo") are named arm[drug]."""
    _, subject, settings = _call(label)
    return ("ref" in settings and expressions.column_name(subject)) or label.replace("`", "")


def _call(label: str) -> tuple[str, ast.expr, dict[str, Any]]:
    """Split `ns(time, df=3)` into the function that learns, its subject and its settings."""
    tree = expressions.parse(label)
    if not (isinstance(tree, ast.Call) and isinstance(tree.func, ast.Name) and tree.func.id in _ARGUMENTS):
        return "", tree, {}
    allowed = _ARGUMENTS[tree.func.id]
    given = dict(zip(allowed, tree.args[1:], strict=False)) | {str(key.arg): key.value for key in tree.keywords}
    if not 0 < len(tree.args) <= len(allowed) + 1 or set(given) - set(allowed):
        raise SpecError(f"In '{label}', {tree.func.id} takes {', '.join(['a column', *allowed])}. Correct it.")
    return tree.func.id, tree.args[0], {key: expressions.evaluate(node, {}) for key, node in given.items()}


def _raw(label: str, columns: Columns, rows: int) -> Any:
    value = expressions.evaluate(_call(label)[1], columns)
    if np.shape(value) != (rows,):
        raise SpecError(f"The term '{label}' does not give one value a person. Remove it from the formula.")
    return value


def _numbers(label: str, raw: Any) -> Floats:
    x = pd.to_numeric(np.asarray(raw), errors="coerce").astype(float)
    if bad := int((~np.isfinite(x)).sum()):
        raise DataError(
            f"'{label}' is missing or no finite number in {bad} of {len(x)} rows (the logarithm of zero is one cause). "
            "Fill those in, change the term, or make those people ineligible."
        )
    return x


def _categories(label: str, raw: Any) -> tuple[Any, list[str]]:
    index, seen = pd.factorize(raw, sort=True)
    if missing := int((index < 0).sum()):
        raise DataError(f"'{label}' is missing in {missing} of {len(raw)} rows. Fill it in, or leave the term out.")
    return index, [level if isinstance(level, str) else expressions.code(level) for level in seen]


def _learn(label: str, columns: Columns, rows: int, levels: Mapping[str, Sequence[str]]) -> Factor:
    function, _, settings = _call(label)
    raw = _raw(label, columns, rows)
    if function in ("C", "strata") or (not function and raw.dtype.kind in "OU"):
        seen = levels.get(label) or _categories(label, raw)[1]
        distinct = tuple({expressions.code(level): level for level in seen}.values())
        if len(distinct) > (most := MOST_STRATA if function == "strata" else MOST_LEVELS):
            raise SpecError(f"'{label}' has {len(distinct)} categories, over {most}. Group them or leave it out.")
        return Factor(label=label, kind="category", levels=_reference_first(label, distinct, settings.get("ref")))
    x = _numbers(label, raw)
    if not function:
        return Factor(label=label)
    if np.ptp(x) == 0:
        raise DataError(f"'{label}' is the same for everyone. Leave the term out.")
    if function == "ns":
        return _learn_spline(label, x, settings)
    centre, scale = x.mean(), 1.0 if function == "center" else x.std(ddof=1)
    if function != "poly":
        return Factor(label=label, centre=centre, scale=scale)
    degree = _count(label, settings.get("degree", 1.0), min(MOST_DEGREES, len(np.unique(x)) - 1))
    coefficients = orthogonal_coefficients((x - centre) / scale, degree)
    return Factor(label=label, kind="poly", centre=centre, scale=scale, coefficients=coefficients.tolist())


def _reference_first(label: str, levels: tuple[str, ...], reference: object) -> tuple[str, ...]:
    if reference is None:
        return levels
    if expressions.code(reference) not in map(expressions.code, levels):
        raise SpecError(f"In '{label}', the reference is none of the levels. Choose among {listing(levels, 20)}.")
    return tuple(sorted(levels, key=lambda level: expressions.code(level) != expressions.code(reference)))


def _learn_spline(label: str, x: Floats, settings: dict[str, Any]) -> Factor:
    try:
        low, high = map(float, settings.get("bounds", np.quantile(x, [0, settings.get("upto", 1)], method="lower")))
        df = _count(label, settings.get("df", 1.0), MOST_DEGREES)
        given = (
            settings["knots"]
            if "knots" in settings
            else np.quantile(x[(low <= x) & (x <= high)], np.arange(1, df) / df)
        )
        knots = np.sort(np.array(given, dtype=float, ndmin=1))
    except (TypeError, ValueError, IndexError):
        raise SpecError(
            f"Cannot read '{label}'. Write ns(time, df=3), ns(time, df=3, upto=0.9) or "
            "ns(time, knots=[1, 2], bounds=[0, 6])."
        ) from None
    if not (np.diff([low, *knots, high]) > 0).all():
        raise SpecError(f"The knots of '{label}' must differ and lie inside its bounds. Use fewer, or give them.")
    return Factor(label=label, kind="ns", knots=knots.tolist(), bounds=(low, high))


def _count(label: str, value: Any, most: int) -> int:
    if value not in range(1, most + 1):
        raise SpecError(f"In '{label}', the degrees of freedom must be a whole number from 1 to {most}.")
    return int(value)
