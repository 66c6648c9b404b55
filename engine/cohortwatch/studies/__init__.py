"""Cohort simulators and simulation studies."""
