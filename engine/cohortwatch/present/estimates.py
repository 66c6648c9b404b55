"""A fitted model as a paper reports it: ratios with their intervals and p-values, and how its parts go together."""

import numpy as np
import pandas as pd

from cohortwatch.base import TimeUnit
from cohortwatch.cohort.follow_up import FollowUpTime
from cohortwatch.cohort.records import Metadata
from cohortwatch.models.contract import WEIGHT, Fit, HoldsFits, Matrix
from cohortwatch.models.distributions import distribution_of
from cohortwatch.models.inference import RATIOS, USUAL_LEVEL, coefficient_table, effect_correlations, of_an_event
from cohortwatch.present.section import Headline, Section, Table
from cohortwatch.validation.result import Run
from cohortwatch.words import MISSING, capitalised, duration, interval, p_value

_LARGEST_RATIO = 1e6


def estimates_section(run: Run, about: Metadata, level: float = USUAL_LEVEL) -> Section:
    summary = run.fit.summary
    figures = [Headline("People", f"{summary.subjects:,}"), Headline("Events", f"{summary.events:,}")]
    if summary.follow_up:
        figures.append(follow_up_headline(summary.follow_up, summary.time_unit))
    if summary.log_likelihood is not None:
        figures.append(Headline("Log-likelihood", f"{summary.log_likelihood:,.1f}"))
    if summary.smallest_ess is not None:
        figures.append(Headline("Smallest effective sample size", f"{summary.smallest_ess:,.0f}"))
    if seconds := run.seconds.get("fit"):
        figures.append(Headline("Fitted in", f"{seconds:.2g} s" if seconds < 10 else f"{seconds:.0f} s"))
    parts = coefficient_table(run.fit, level).groupby("part", sort=False)
    events_first = sorted(parts, key=lambda pair: (pair[0] != WEIGHT, not of_an_event(str(pair[0]), summary)))
    tables = [_table(str(part), rows, run.fit, about, level) for part, rows in events_first]
    if len(correlations := effect_correlations(summary)) > 1:
        names = [f"{about.name(part)}: {term}" for part, term in correlations.index]
        frame = pd.DataFrame(correlations.to_numpy(), pd.Index(names, name="Random effect"), names).reset_index()
        tables.append(Table("Correlations of the random effects", frame, dict.fromkeys(names, 2)))
    if summary.diagnostics:
        tables.append(Table("Checks of the fit", pd.DataFrame(summary.diagnostics.items(), columns=["Check", "Value"])))
    return Section("Estimates", _scales(run.fit), figures=figures, tables=tables, notes=[*summary.notes, *run.notes])


def _scales(fit: Fit) -> str:
    """A joint model's terms show a transform that the data chose, but not one that was stated."""
    terms = [row.term for row in fit.summary.estimates]
    return " ".join(
        f"In a term that shows no transform, {one.name} stands for {one.scale}."
        for one in fit.spec.markers
        if any(f"({one.name})" in term and one.scale not in term for term in terms)
    )


def numeric_tables(fit: Fit, level: float = USUAL_LEVEL) -> dict[str, pd.DataFrame]:
    """The same at full precision, by the name of a file. A matrix has a line for each pair."""
    summary = fit.summary
    tables = {"summary": coefficient_table(fit, level).assign(level=level)}
    if summary.covariance:
        tables["covariance"] = _pairs(summary.covariance, summary.covariance.frame(), "covariance")
    if summary.effects:
        tables["correlations"] = _pairs(summary.effects, effect_correlations(summary), "correlation")
    if summary.follow_up:
        tables["follow_up"] = pd.DataFrame([dict(summary.follow_up)]).assign(unit=summary.time_unit)
    return tables


def _pairs(matrix: Matrix, values: pd.DataFrame, name: str) -> pd.DataFrame:
    pairs = [(*one, *other) for one in matrix.names for other in matrix.names]
    frame = pd.DataFrame(pairs, columns=["part", "term", "other_part", "other_term"])
    return frame.assign(**{name: values.to_numpy().ravel()})


def follow_up_headline(time: FollowUpTime, unit: TimeUnit) -> Headline:
    lower, upper = (MISSING if np.isnan(one) else f"{one:.3g}" for one in (time.lower_quartile, time.upper_quartile))
    median = "Not reached" if np.isnan(time.median) else duration(time.median, unit)
    return Headline("Median follow-up", median, f"Reverse Kaplan-Meier; quartiles {lower} to {upper}.")


def _table(part: str, rows: pd.DataFrame, fit: Fit, about: Metadata, level: float) -> Table:
    if part == WEIGHT and isinstance(fit, HoldsFits):
        weights = pd.DataFrame({"Model": [member.spec.title for member in fit.members], "Weight": fit.weights})
        return Table("Each model's share in the risk", weights, {"Weight": "percent"})
    share = f"{100 * level:g}%"
    frame = rows[["term", "estimate", "se", "lower", "upper"]]
    frame = frame.set_axis(["Term", "Estimate", "Standard error", f"{share} from", f"{share} to"], axis=1)
    if rows["ratio"].notna().any():
        frame[f"{fit.spec.ratio} ({share} interval)"] = [
            None if upper > _LARGEST_RATIO else interval(ratio, lower, upper, _decimals(upper - lower))
            for ratio, lower, upper in rows[RATIOS].to_numpy()
        ]
    if rows["p"].notna().any():
        frame["p"] = rows["p"].map(p_value)
    return Table(_title(part, fit, about), frame)


def _decimals(width: float) -> int:
    """Enough to tell the limits apart, as two are not for a ratio per day or per unit of a count."""
    return int(np.clip(np.ceil(-np.log10(width / 2)), 2, 6)) if width > 0 else 2


def _title(part: str, fit: Fit, about: Metadata) -> str:
    if isinstance(fit, HoldsFits):
        named = [member for member in fit.members if part.startswith(f"{member.spec.family}: ")]
        member = (named or fit.members)[0]
        return f"{member.spec.title}: {_title(part.removeprefix(f'{member.spec.family}: '), member, about)}"
    if of_an_event(part, fit.summary):
        return f"Risk of {fit.summary.outcomes[0]}" if part == "event" else f"Risk of {part}"
    if (marker := next((marker for marker in fit.spec.markers if marker.name == part), None)) is None:
        return capitalised(about.name(part))
    scale = distribution_of(marker).link_name if marker.transform == "none" else marker.transform
    return f"{about.name(part)} over time" + (f" ({scale} scale)" if scale else "")
