"""Whether the joint model recovers its associations and an MRI's shift when a quarter of biopsies miss.

The cohorts are simulated from the PRIAS parameters, with a yearly MRI of pooled accuracy that prompts biopsies.
`python -m benchmarks.misses_recovery` prints each cohort's estimates as it goes.
"""

from collections.abc import Iterator

import pandas as pd

from benchmarks import joint_recovery
from benchmarks.harness import Measurement
from cohortwatch.models.imaging import published_accuracy, reported
from cohortwatch.models.joint import estimates
from cohortwatch.models.joint.fitting import fit
from cohortwatch.models.joint.published import prias
from cohortwatch.schedules.protocols import PRIAS_WITH_MRI
from cohortwatch.studies.surveillance import SurveillanceDesign, simulate

COHORTS = 100
DESIGN = SurveillanceDesign(
    men=500, follow_up=(1, 10), sensitivity=0.75, graded=True, mri="pooled", protocol=PRIAS_WITH_MRI
)
SPEC = joint_recovery.SPEC.model_copy(update={"imaging": ("mri",)})


def recovered(seed: int) -> pd.DataFrame:
    """One cohort's estimates, beside the `true` ones."""
    truth = prias()
    pairs = zip(estimates.labels(truth.structure), estimates.reported(truth.structure, truth.parameters), strict=True)
    true = {term: value for (_, term), value in pairs if term.startswith(("value", "slope"))}
    true["shift"] = reported(published_accuracy("pooled"))[0]
    table = fit(SPEC, simulate(DESIGN, seed).cohort).summary.table()
    return table.assign(seed=seed, true=table["term"].map(true)).dropna(subset="true")


def measure() -> Iterator[Measurement]:
    yield from joint_recovery.judge(pd.concat(map(recovered, range(COHORTS))), "Biopsies that miss")


if __name__ == "__main__":
    for cohort in range(COHORTS):
        print(recovered(cohort).to_csv(index=False, header=cohort == 0), end="", flush=True)
