"""A formula as a list of terms. Formulaic parses it; nothing in it is run."""

import ast
import re
from collections import Counter
from collections.abc import Iterable
from functools import lru_cache
from keyword import iskeyword
from typing import Any

from formulaic import Formula
from formulaic.errors import FormulaicError
from formulaic.parser import DefaultFormulaParser

from cohortwatch.errors import SpecError
from cohortwatch.formula import expressions

MOST_TERMS = 500

# The factors that are multiplied, each an expression; the intercept has none.
Term = tuple[str, ...]


@lru_cache(maxsize=1024)
def terms(formula: str) -> tuple[Term, ...]:
    """The terms, lowest order first. The intercept is implied; `0 +` removes it."""
    if len(formula) > expressions.LONGEST:
        raise SpecError(f"A formula may have {expressions.LONGEST} characters; one has {len(formula)}. Shorten it.")
    if re.search(r"(^|[-+*:(])\s*\.\s*($|[-+*:)^])", formula):
        raise SpecError(f"The formula '{formula}' has a '.' for all columns. Name those wanted, as in age + sex.")
    text = expressions.disguised(formula or "1")
    try:
        if _most_terms(DefaultFormulaParser().get_ast(text)) > MOST_TERMS:
            raise SpecError(f"The formula '{formula}' expands to over {MOST_TERMS} terms. Use fewer interactions.")
        parsed: Any = Formula(text)
        return _with_strata([tuple(part for factor in term.factors for part in _labels(factor)) for term in parsed])
    except (FormulaicError, SyntaxError, AttributeError, ValueError, RecursionError) as error:
        reason = str(error).splitlines()[0] if isinstance(error, FormulaicError) else "It is not a sum of terms."
        reason = reason.replace("has insuffient arguments and/or is misplaced", "lacks a term beside it")
        raise SpecError(f"Cannot read the formula '{formula}'. {reason} Write one like age + log(psa).") from None


def formula_of(chosen: tuple[Term, ...] | list[Term]) -> str:
    """The formula that has exactly these terms."""
    return " + ".join(["1" if () in chosen else "0", *(":".join(term) for term in chosen if term)])


def variables(formula: str) -> set[str]:
    """The columns that a formula reads."""
    return variables_of(terms(formula))


def variables_of(some: Iterable[Term]) -> set[str]:
    factors = {factor for term in some for factor in term}
    return set().union(*(expressions.variables(expressions.parse(factor)) for factor in factors))


def is_strata(term: Term) -> bool:
    """Whether a term asks for a baseline hazard for each level, and so has no coefficient."""
    return bool(term) and all(factor.startswith("strata(") for factor in term)


def quoted(column: str) -> str:
    """A column's name as it is written in a formula."""
    return column if column.isidentifier() and not iskeyword(column) else f"`{column}`"


def term_name(term: Term) -> str:
    return ":".join(term).replace("`", "")


def contains(outer: Term, inner: Term) -> bool:
    """The principle of marginality: selection keeps `age` while `age:sex` or `I(age**2)`, which contain it, stay."""
    return _powers(inner) < _powers(outer)


@lru_cache(maxsize=4096)
def _powers(term: Term) -> Counter[str]:
    """How often each factor is multiplied in."""
    return sum((_factors(expressions.parse(factor)) for factor in term), Counter())


def _factors(node: ast.expr) -> Counter[str]:
    match node:
        case ast.Call(func=ast.Name(id="I"), args=[inner]):
            return _factors(inner)
        case ast.BinOp(left=left, op=ast.Mult(), right=right):
            return _factors(left) + _factors(right)
        case ast.BinOp(left=base, op=ast.Pow(), right=ast.Constant(value=int() as power)) if power > 0:
            return Counter({name: count * power for name, count in _factors(base).items()})
    return Counter([ast.unparse(node)])


def _with_strata(given: list[Term]) -> tuple[Term, ...]:
    """As in R, `age:strata(site)` gives each site a baseline hazard even without a term `strata(site)`."""
    apart = {factor for term in given if is_strata(term) for factor in term}
    implied = dict.fromkeys((factor,) for term in given for factor in term if factor not in apart)
    return (*given, *filter(is_strata, implied))


def _labels(factor: Any) -> list[str]:
    """None for the intercept; `strata(a, b)` is `strata(a):strata(b)`."""
    if factor.expr == "1":
        return []
    label = expressions.undisguised(_expression(factor))
    columns = [expressions.column_name(node) for node in getattr(expressions.parse(label), "args", ())]
    if is_strata((label,)) and len(columns) > 1 and all(columns):
        return [f"strata({quoted(str(column))})" for column in columns]
    return [label]


def _expression(factor: Any) -> str:
    if factor.eval_method.value == "lookup":
        return quoted(factor.expr)
    return (
        factor.expr if factor.expr.endswith(")") and factor.expr.split("(")[0].isidentifier() else f"I({factor.expr})"
    )


def _most_terms(node: Any) -> float:
    """A bound on the expansion, taken first because expanding takes exponential time."""
    if not hasattr(node, "operator"):
        return 1
    sizes, symbol = [_most_terms(argument) for argument in node.args], node.operator.symbol
    if symbol in ("~", "|"):
        raise ValueError(symbol)
    if symbol in ("**", "^"):
        power = int(node.args[1].token)
        return sizes[0] ** power if power < 10 else float("inf")
    if symbol in ("+", "-"):
        return sum(sizes)
    return sizes[0] * sizes[-1] + (0 if symbol == ":" else sum(sizes))
