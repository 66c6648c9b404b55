"""Analyses: a cohort, a model specification, a validation plan and a seed."""
