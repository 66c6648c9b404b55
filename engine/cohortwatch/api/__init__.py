"""What `import cohortwatch` offers. Settings have the names that they have in an analysis file."""

# ruff: noqa: F401
from cohortwatch.api.altair_charts import charts
from cohortwatch.api.cohorts import load, stored
from cohortwatch.api.model import Model, fit, run
from cohortwatch.api.simulated import hcg_best_risk, simulate_hcg, simulate_screening, simulate_surveillance
from cohortwatch.api.stored_cohort import StoredCohort
from cohortwatch.cohort.cohort import Cohort
from cohortwatch.errors import CohortwatchError, DataError, FitError, SpecError
from cohortwatch.validation.incidence import cumulative_incidence
