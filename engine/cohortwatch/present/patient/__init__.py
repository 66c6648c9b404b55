"""One patient's Sections, for the Patient page and the patient's PDF."""
