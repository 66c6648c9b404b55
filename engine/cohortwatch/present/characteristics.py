"""The table of baseline characteristics, overall and by site, outcome or a category."""

from collections.abc import Iterator
from itertools import combinations

import numpy as np
import pandas as pd
from scipy import stats

from cohortwatch.cohort.cohort import NO_EVENT, Cohort
from cohortwatch.cohort.records import Metadata
from cohortwatch.errors import SpecError, listing
from cohortwatch.formula.expressions import code
from cohortwatch.numerics.arrays import Floats, Ints, Mask
from cohortwatch.present.section import Section, Table
from cohortwatch.words import MISSING, outcome_name, p_value, percent

MOST_GROUPS = 12
MOST_CATEGORIES = 20
UNKNOWN = "Unknown"
_HEADINGS = ("Characteristic", "All", "p", "SMD")

Row = list[str]


def groupings(cohort: Cohort) -> dict[str, str]:
    """What the table can be split by, each with its name."""
    columns = _columns(cohort)
    return {key: _title(key, cohort.about) for key, values in columns.items() if 2 <= values.nunique() <= MOST_GROUPS}


def groups_of(cohort: Cohort, by: str) -> dict[str, Mask]:
    """Who is in each group, by its name. Those without a value form a last group."""
    values = _columns(cohort).get(by)
    if values is None or values.nunique() > MOST_GROUPS:
        raise SpecError(f"Up to {MOST_GROUPS} groups can be compared. Choose among {listing(groupings(cohort), 20)}.")
    return _groups(values)


def characteristics(cohort: Cohort, by: str | None = None) -> Section:
    """`by` is "site", "outcome" or a covariate. Groups are compared by a test and a standardised mean difference."""
    columns = _columns(cohort)
    groups = {} if by is None else groups_of(cohort, by)
    columns.pop(by or "", None)
    known = [mask for name, mask in groups.items() if name != UNKNOWN]
    shown = [np.ones(len(cohort), dtype=bool), *groups.values()]
    rows: list[Row] = [["People", *(f"{mask.sum():,}" for mask in shown)]]
    crowded = []
    for key, values in columns.items():
        if values.dtype.kind != "f" and values.nunique() > MOST_CATEGORIES:
            crowded.append(key)
        elif values.notna().any():
            rows += _describe(_title(key, cohort.about), values, shown, known)
    if cohort.timed:
        end = cohort.outcomes["end"].to_numpy()
        label = f"Follow-up ({cohort.about.time_unit}), median (quartiles)"
        rows.append(
            [
                label,
                *(_quartiles(end[mask], abs(end).mean()) for mask in shown),
                *_compare_numbers(end, known, ranks=True),
            ]
        )

    names = [f"{name} (group)" if name in _HEADINGS else name for name in groups]
    frame = pd.DataFrame(rows).reindex(columns=range(len(names) + 4)).fillna("")
    frame = frame.set_axis([*_HEADINGS[:2], *names, *_HEADINGS[2:]], axis=1)
    notes = [f"Not shown, having over {MOST_CATEGORIES} categories: {listing(crowded)}."] if crowded else []
    if len(known) < 2:
        return Section("Characteristics at entry", tables=[Table("", frame.iloc[:, :-2])], notes=notes)
    notes.append(
        "p: analysis of variance for means, Kruskal-Wallis for follow-up, chi-squared for counts (* where an expected "
        "count is under 5, which makes it rough). SMD: the standardised mean difference, averaged over pairs of "
        "groups; over 0.1 is commonly read as an imbalance. Both leave out missing values."
    )
    return Section(
        "Characteristics at entry", tables=[Table(f"By {_title(str(by), cohort.about)}", frame)], notes=notes
    )


def _columns(cohort: Cohort) -> dict[str, pd.Series]:
    outcome = cohort.outcomes["cause"].map({name: outcome_name(name) for name in (NO_EVENT, *cohort.causes)})
    site = cohort.people["site"]
    return dict(cohort.covariates.items()) | {"site": site.where(site != ""), "outcome": outcome}


def _title(key: str, about: Metadata) -> str:
    return key.capitalize() if key in ("site", "outcome") else about.axis(key)


def _is_yes_no(values: pd.Series) -> bool:
    return values.dtype.kind == "f" and bool(values.dropna().isin((0, 1)).all())


def _groups(values: pd.Series) -> dict[str, Mask]:
    index, levels = pd.factorize(values, sort=True)
    if _is_yes_no(values):
        levels = ["Yes" if level else "No" for level in levels]
    names = np.array([*(level if isinstance(level, str) else code(level) for level in levels), UNKNOWN])
    return {name: mask for name in names.tolist() if (mask := (names == name)[index]).any()}


def _describe(title: str, values: pd.Series, shown: list[Mask], compared: list[Mask]) -> Iterator[Row]:
    present = values.notna().to_numpy()
    within, compared = [mask & present for mask in shown], [mask & present for mask in compared]
    if values.dtype.kind == "f" and not _is_yes_no(values):
        x = values.to_numpy()
        yield [
            f"{title}, mean (SD)",
            *(_mean(x[mask], abs(x[present]).mean()) for mask in within),
            *_compare_numbers(x, compared),
        ]
    else:
        levels = _groups(values[present]) if not _is_yes_no(values) else {"": values[present].to_numpy() == 1}
        cells = {name: [_count(has[mask[present]]) for mask in within] for name, has in levels.items()}
        index = pd.factorize(values)[0]
        counts = np.array([np.bincount(index[mask], minlength=index.max() + 1) for mask in compared if mask.any()])
        yield [f"{title}, n (%)", *cells.pop("", [""] * len(shown)), *_compare_counts(counts)]
        yield from ([f"\u2003{name}", *row] for name, row in cells.items())
    if not present.all():
        yield ["\u2003missing", *(_count(~present[mask]) for mask in shown)]


def _number(value: float, size: float) -> str:
    return f"{value:,.{int(np.clip(2 - np.floor(np.log10(size or 1)), 0, 8))}f}"


def _mean(x: Floats, size: float) -> str:
    return f"{_number(x.mean(), size)} ({_number(x.std(ddof=1), size)})" if len(x) > 1 else MISSING


def _quartiles(x: Floats, size: float) -> str:
    low, median, high = (_number(value, size) for value in np.quantile(x, [0.25, 0.5, 0.75]))
    return f"{median} ({low} to {high})"


def _count(has: Mask) -> str:
    return f"{has.sum():,} ({percent(has.mean())})" if len(has) else MISSING


def _compare_numbers(x: Floats, groups: list[Mask], ranks: bool = False) -> Row:
    samples = [x[mask] for mask in groups if mask.sum() > 1]
    if len(samples) < 2 or not any(np.ptp(sample) for sample in samples):
        return [MISSING, MISSING]
    moments = [(sample.mean(keepdims=True), np.atleast_2d(sample.var(ddof=1))) for sample in samples]
    return [p_value((stats.kruskal if ranks else stats.f_oneway)(*samples).pvalue), _smd(moments)]


def _compare_counts(counts: Ints) -> Row:
    if len(counts) < 2 or (counts := counts[:, counts.any(axis=0)]).shape[1] < 2:
        return [MISSING, MISSING]
    test = stats.chi2_contingency(counts)
    shares = counts / counts.sum(axis=1, keepdims=True)
    moments = [(share, np.diag(share) - np.outer(share, share)) for share in shares]
    return [p_value(test.pvalue) + "*" * bool(test.expected_freq.min() < 5), _smd(moments)]


def _smd(moments: list[tuple[Floats, Floats]]) -> str:
    """The Mahalanobis distance between two groups' means under their average covariance, averaged over pairs."""
    distances = []
    for (first, first_spread), (second, second_spread) in combinations(moments, 2):
        spread, difference = (first_spread + second_spread) / 2, first - second
        solution = np.linalg.lstsq(spread, difference, rcond=1e-12)[0]
        if not np.allclose(spread @ solution, difference):
            return "no overlap"
        distances.append(np.sqrt(abs(difference @ solution)))
    return f"{np.mean(distances):.2f}"
