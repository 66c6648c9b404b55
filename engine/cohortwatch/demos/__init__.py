"""The demo cohorts, with their questions and models."""
