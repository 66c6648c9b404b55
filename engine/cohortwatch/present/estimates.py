"""A fitted model: its estimates and its family's checks."""

import numpy as np
import pandas as pd

from cohortwatch.cohort.records import Metadata
from cohortwatch.models.contract import Fit
from cohortwatch.models.distributions import distribution_of
from cohortwatch.present.section import Headline, Section, Table
from cohortwatch.validation.result import Run
from cohortwatch.words import interval


def estimates_section(run: Run, about: Metadata) -> Section:
    summary = run.fit.summary
    figures = [Headline("People", f"{summary.subjects:,}"), Headline("Events", f"{summary.events:,}")]
    if summary.log_likelihood is not None:
        figures.append(Headline("Log-likelihood", f"{summary.log_likelihood:,.1f}"))
    if summary.smallest_ess is not None:
        figures.append(Headline("Smallest effective sample size", f"{summary.smallest_ess:,.0f}"))
    if "fit" in run.seconds:
        figures.append(
            Headline(
                "Fitted in", f"{run.seconds['fit']:.2g} s" if run.seconds["fit"] < 10 else f"{run.seconds['fit']:.0f} s"
            )
        )
    table = summary.table()
    parts = sorted(table.groupby("part", sort=False), key=lambda pair: pair[0] in run.fit.spec.marker_names)
    tables = [_table(str(part), rows, run.fit, about) for part, rows in parts]
    if summary.diagnostics:
        tables.append(Table("Checks of the fit", pd.DataFrame(summary.diagnostics.items(), columns=["Check", "Value"])))
    return Section("Estimates", figures=figures, tables=tables, notes=[*summary.notes, *run.notes])


def _table(part: str, rows: pd.DataFrame, fit: Fit, about: Metadata) -> Table:
    frame = rows.drop(columns="part").set_axis(["Term", "Estimate", "Standard error", "95% from", "95% to"], axis=1)
    marker = next((marker for marker in fit.spec.markers if marker.name == part), None)
    if marker:
        scale = distribution_of(marker).link_name if marker.transform == "none" else marker.transform
        return Table(f"{about.name(part)} over time" + (f" ({scale} scale)" if scale else ""), frame)
    if ratio := fit.spec.ratio:
        with np.errstate(over="ignore"):
            ratios = np.exp(rows[["estimate", "lower", "upper"]].to_numpy())
        shown = ~rows["term"].str.contains("Intercept$") | rows["term"].str.contains(":")
        frame[f"{ratio} (95% interval)"] = [
            interval(*row) if show and not row[2] > 1e6 else None for row, show in zip(ratios, shown, strict=True)
        ]
    return Table(f"Risk of {fit.summary.outcomes[0] if part == 'event' else part}", frame)
