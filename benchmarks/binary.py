"""The yes/no outcome models against R and JAGS, Harrell's bootstrap, and the calibration of the posterior."""

from collections.abc import Iterator
from functools import partial
from itertools import product

from threadpoolctl import threadpool_limits

from benchmarks.harness import Measurement, against, reference_case, reference_peer, seconds, within
from benchmarks.prior_ranks import uniformity
from cohortwatch.actions.analysis_files import open_cohort
from cohortwatch.analysis.file import read_analysis
from cohortwatch.base import checked
from cohortwatch.cohort.asking import ask
from cohortwatch.demos.simulated import HCG_MODEL as MODEL
from cohortwatch.models.binary import fitting as binary
from cohortwatch.models.binary.spec import BinarySpec
from cohortwatch.studies.hcg_cohort import QUESTION, WOMEN, simulate

# One chance in a hundred of a false alarm, shared between the nine parameters.
SMALLEST_P = 0.01 / 9


def measure() -> Iterator[Measurement]:
    with threadpool_limits(1):
        yield from _against_r("binary-hcg-two-stage", "lmer")
        yield from _against_r("binary-hcg-joint", "nlminb", 100)
        yield from _against_r("binary-hcg-bayes", "JAGS", 50)
        for women in (WOMEN, 10 * WOMEN):
            cohort = ask(simulate(1, women), QUESTION)
            for method, inference in product(("two-stage", "joint"), ("likelihood", "bayes")):
                spec = checked(BinarySpec, MODEL | {"method": method, "inference": inference})
                yield within(f"hCG, {method}, {inference}, {women:,} women", partial(binary.fit, spec, cohort))
    smallest = float(uniformity(200).min())
    what = "Uniform ranks over 200 data sets from the prior, smallest of nine p-values"
    yield Measurement(what, smallest, "p", target=f"over {SMALLEST_P:.4f}", met=smallest > SMALLEST_P)


def _against_r(name: str, peer_name: str, times: float = 1) -> Iterator[Measurement]:
    """Our time is that of the whole fit, with its standard errors and the bootstrap for its bands."""
    if not (path := reference_case(name)):
        return
    analysis = read_analysis(path)
    assert isinstance(analysis.model, BinarySpec)
    work = partial(binary.fit, analysis.model, open_cohort(analysis.cohort, path.parent)[0])
    ess, ours, peer = work().summary.smallest_ess, seconds(work, 5), reference_peer(name)
    if ess is None:
        yield against(f"Fit, {name}", ours, peer.get(peer_name), f"R ({peer_name})", times)
    else:
        rate = peer["smallest effective sample size"] / peer[peer_name] if peer else None
        yield against(f"Smallest effective sample size, {name}", ess / ours, rate, peer_name, times, "per s")
