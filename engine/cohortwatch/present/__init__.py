"""Charts, sections, reports and disclosure control."""
