"""The Fine-Gray model: a proportional subdistribution hazard for each event, with sandwich standard errors."""

from engine.analysis.baseline import FineGraySpec
from engine.models.baseline.regression import Regression, learn, report
from engine.models.baseline.timed import Learner, TimedFit


class FineGrayFit(TimedFit[FineGraySpec, Regression]):
    pass


FIT = FineGrayFit
fit = Learner(FIT, learn, report).fit
