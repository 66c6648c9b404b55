"""How often discriminant selection chose each term."""

from cohortwatch.cohort.cohort import Cohort
from cohortwatch.models.lda import LdaFit
from cohortwatch.present.section import Chart, Section
from cohortwatch.present.term_shares import share_bars


def sections(fit: LdaFit, cohort: Cohort) -> list[Section]:
    spec = fit.spec
    if spec.selection != "bootstrap" or not fit.chosen:
        return []
    text = (
        f"Stepwise discriminant selection on {spec.samples:,} random samples of {spec.sample_share:.0%} of the people. "
        f"A term is kept if it is chosen in at least {spec.keep_share:.0%}."
    )
    chart = Chart("How often each term was chosen", text, share_bars(fit.chosen, "Share of samples"))
    return [Section("Selection", charts=[chart])]
