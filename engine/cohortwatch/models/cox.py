"""The Cox model: a proportional cause-specific hazard for each event, with Efron's ties."""

from cohortwatch.models.baseline.regression import Regression, learn, report
from cohortwatch.models.baseline.spec import CoxSpec
from cohortwatch.models.baseline.timed import Learner, TimedFit
from cohortwatch.models.contract import Fitter


class CoxFit(TimedFit[CoxSpec, Regression]):
    pass


FITTER = Fitter(CoxFit, Learner(CoxFit, learn, report).fit)
