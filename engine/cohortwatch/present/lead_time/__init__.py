"""Lead time and the stopping rule: the sections of the Lead time page, and a patient's own panel."""

from cohortwatch.present.lead_time.panel import patient_section

__all__ = ["patient_section"]
