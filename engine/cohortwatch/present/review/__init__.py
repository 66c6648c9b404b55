"""A review as Sections and reports."""
