"""The Cox model: a proportional cause-specific hazard for each event, with Efron's ties."""

from engine.analysis.baseline import CoxSpec
from engine.models.baseline.regression import Regression, learn, report
from engine.models.baseline.timed import Learner, TimedFit


class CoxFit(TimedFit[CoxSpec, Regression]):
    pass


FIT = CoxFit
fit = Learner(FIT, learn, report).fit
