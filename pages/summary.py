"""Cohort summary: the frozen aggregates that a viewer's or clinician's link shows."""

from pages.widgets.sections import show_summary
from pages.widgets.view import Visitor


def render(visitor: Visitor) -> None:
    show_summary(visitor, visitor.shared_summary())
