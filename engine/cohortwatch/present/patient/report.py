"""What goes on a patient's one-page report."""

from collections.abc import Sequence
from dataclasses import replace

from cohortwatch.clinic.assessment import Assessment
from cohortwatch.present.patient.summary import summary_section
from cohortwatch.present.schedules import schedule_section
from cohortwatch.present.section import Chart, Section
from cohortwatch.schedules.policies import Policy
from cohortwatch.words import duration

CHART_HEIGHT = 170


def patient_sections(assessment: Assessment, policies: Sequence[Policy] | None = None) -> list[Section]:
    """The report's title names the patient. Paper has no controls, so the schedules state their settings."""
    sections = [replace(summary_section(assessment), title="")]
    if planning := assessment.planning:
        gaps = [duration(gap, planning.protocol.time_unit) for gap in (planning.minimum_gap, planning.longest_gap)]
        settings = (
            f"The personalised schedule counts a year's delay as {planning.trade_off:g} biopsies, and keeps biopsies "
            f"from {gaps[0]} to {gaps[1]} apart."
        )
        schedules = schedule_section(assessment, policies)
        sections.append(replace(schedules, title="Biopsy schedules", notes=[settings, *schedules.notes]))
    return [replace(section, charts=[_lower(chart) for chart in section.charts]) for section in sections]


def _lower(chart: Chart) -> Chart:
    return replace(chart, chart=chart.chart.properties(height=CHART_HEIGHT))
