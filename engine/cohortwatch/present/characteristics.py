"""The table of baseline characteristics, overall and by site, outcome or a category."""

from collections.abc import Iterator
from itertools import combinations

import numpy as np
import pandas as pd
from scipy import stats

from cohortwatch.cohort.cohort import NO_EVENT, Cohort
from cohortwatch.cohort.groups import UNKNOWN, groupings, groups_of, levels_of
from cohortwatch.cohort.records import Metadata
from cohortwatch.cohort.variables import NO_YES
from cohortwatch.errors import SpecError, listing
from cohortwatch.numerics.arrays import Floats, Ints, Mask
from cohortwatch.present.section import Section, Table
from cohortwatch.words import MISSING, outcome_name, p_value, percent

MOST_GROUPS = 12
MOST_CATEGORIES = 20
OUTCOME = "outcome"
_HEADINGS = ("Characteristic", "All", "p", "SMD")

Row = list[str]


def groupings_with_outcome(cohort: Cohort) -> dict[str, str]:
    """What the table can be split by, each with its name."""
    several = cohort.outcomes["cause"].nunique() > 1
    return groupings(cohort) | ({OUTCOME: "Outcome"} if several else {})


def members(cohort: Cohort, by: str) -> dict[str, Mask]:
    """Who is in each group, by its name."""
    if by not in (offered := groupings_with_outcome(cohort)):
        raise SpecError(f"People cannot be grouped by '{by}'. Choose among {listing(offered, 20)}.")
    groups = _outcomes(cohort) if by == OUTCOME else groups_of(cohort, by, MOST_GROUPS)
    return {name: groups.codes == position for position, name in enumerate(groups.categories)}


def characteristics(cohort: Cohort, by: str | None = None) -> Section:
    """`by` is "site", "outcome" or a covariate. Groups are compared by a test and a standardised mean difference."""
    groups = {} if by is None else members(cohort, by)
    known = [mask for name, mask in groups.items() if name != UNKNOWN]
    shown = [np.ones(len(cohort), dtype=bool), *groups.values()]
    rows: list[Row] = [["People", *(f"{mask.sum():,}" for mask in shown)]]
    crowded = []
    for key in dict.fromkeys([*cohort.covariates, "site"]):
        variable = cohort.about.variable(key)
        if variable.is_quantity:
            rows += _quantity_rows(cohort.about.axis(key), cohort.covariates[key].to_numpy(), shown, known)
        elif len((levels := levels_of(cohort, key)).categories) > MOST_CATEGORIES:
            crowded.append(key)
        elif key != by or by == OUTCOME:
            title = "Site" if key == "site" else cohort.about.axis(key)
            rows += _level_rows(title, levels, variable.is_yes_no, shown, known)
    if by != OUTCOME:
        rows += _level_rows("Outcome", _outcomes(cohort), False, shown, known)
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


def _outcomes(cohort: Cohort) -> pd.Categorical:
    return pd.Categorical(
        cohort.outcomes["cause"].map({name: outcome_name(name) for name in (NO_EVENT, *cohort.causes)})
    )


def _title(key: str, about: Metadata) -> str:
    return {"site": "Site", OUTCOME: "Outcome"}.get(key) or about.axis(key)


def _quantity_rows(title: str, x: Floats, shown: list[Mask], compared: list[Mask]) -> Iterator[Row]:
    present = ~np.isnan(x)
    if not present.any():
        return
    means = [_mean(x[mask & present], abs(x[present]).mean()) for mask in shown]
    yield [f"{title}, mean (SD)", *means, *_compare_numbers(x, [mask & present for mask in compared])]
    yield from _missing_row(present, shown)


def _level_rows(
    title: str, levels: pd.Categorical, yes_no: bool, shown: list[Mask], compared: list[Mask]
) -> Iterator[Row]:
    """A yes/no variable takes one row, of those with yes."""
    present = levels.notna()
    if not present.any():
        return

    def cells(level: str) -> Row:
        return [_count(levels[mask & present] == level) for mask in shown]

    tallies = [levels[mask].value_counts().to_numpy() for mask in compared if (mask & present).any()]
    own = cells(NO_YES[1]) if yes_no else [""] * len(shown)
    yield [f"{title}, n (%)", *own, *_compare_counts(np.array(tallies))]
    if not yes_no:
        yield from ([f"\u2003{level}", *cells(level)] for level in levels.categories)
    yield from _missing_row(present, shown)


def _missing_row(present: Mask, shown: list[Mask]) -> Iterator[Row]:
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
