"""What `import cohortwatch` offers. Settings have the names that they have in an analysis file."""

# ruff: noqa: F401
from cohortwatch.api.altair_charts import charts
from cohortwatch.api.cohorts import characteristics, cumulative_incidence, follow_up, load, stored
from cohortwatch.api.comparing import compare, score
from cohortwatch.api.markers import rank_markers
from cohortwatch.api.model import Model, fit, load_model, run
from cohortwatch.api.simulated import hcg_best_risk, simulate_hcg, simulate_screening, simulate_surveillance
from cohortwatch.api.stored_cohort import StoredCohort
from cohortwatch.cohort.cohort import Cohort
from cohortwatch.errors import CohortwatchError, CohortwatchWarning, DataError, FitError, SpecError
