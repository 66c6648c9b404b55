"""The Fine-Gray model: a proportional subdistribution hazard for each event, with sandwich standard errors."""

from cohortwatch.models.baseline.regression import Regression, learn, report
from cohortwatch.models.baseline.spec import FineGraySpec
from cohortwatch.models.baseline.timed import Learner, TimedFit
from cohortwatch.models.contract import Fitter


class FineGrayFit(TimedFit[FineGraySpec, Regression]):
    pass


FITTER = Fitter(FineGrayFit, Learner(FineGrayFit, learn, report).fit)
