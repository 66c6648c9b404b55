"""Cohort summary: the frozen aggregates that a viewer's or clinician's link shows."""

from engine.access.summaries import frozen_summary
from pages.shared.summary import show_summary
from pages.shared.view import Visitor


def render(visitor: Visitor) -> None:
    show_summary(visitor, frozen_summary(visitor.store, visitor.scope.cohort, visitor.scope.shared))
