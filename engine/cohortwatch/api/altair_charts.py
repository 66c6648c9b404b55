"""Charts for a notebook."""

from collections.abc import Iterable

import altair as alt

from cohortwatch.api.settings import require_cohort
from cohortwatch.cohort.cohort import Cohort
from cohortwatch.present.cohort import incidence_section, trajectories
from cohortwatch.present.section import Section
from cohortwatch.present.theme import vega_lite


def charts(cohort: Cohort) -> dict[str, alt.TopLevelMixin]:
    """Each marker over time, and the cumulative incidence, by title."""
    require_cohort(cohort)
    found = by_title([trajectories(cohort, cohort.markers)])
    return found | ({"Cumulative incidence": incidence_section({"": cohort}).charts[0].chart} if cohort.timed else {})


def by_title(sections: Iterable[Section]) -> dict[str, alt.TopLevelMixin]:
    return {one.title: self_contained(one.chart) for section in sections for one in section.charts}


def self_contained(chart: alt.TopLevelMixin) -> alt.TopLevelMixin:
    """With its rows inside, so that it draws whatever limit the user's Altair sets on a frame."""
    return type(chart).from_dict(vega_lite(chart), validate=False)
