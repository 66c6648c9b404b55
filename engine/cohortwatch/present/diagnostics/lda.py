"""How often discriminant selection chose each term."""

from cohortwatch.cohort.cohort import Cohort
from cohortwatch.models.lda import LdaFit
from cohortwatch.present.section import Chart, Section
from cohortwatch.present.term_shares import share_bars


def selection_charts(fit: LdaFit) -> list[Chart]:
    spec = fit.spec
    if spec.selection != "bootstrap" or not fit.chosen:
        return []
    text = (
        f"Stepwise discriminant selection on {spec.samples:,} random samples of {spec.sample_share:.0%} of the people. "
        f"A term is kept if it is chosen in at least {spec.keep_share:.0%}."
    )
    return [Chart("How often each term was chosen", text, share_bars(fit.chosen, "Share of samples"))]


def sections(fit: LdaFit, cohort: Cohort) -> list[Section]:
    return [Section("Selection", charts=charts)] if (charts := selection_charts(fit)) else []
