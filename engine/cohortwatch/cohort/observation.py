"""How events are observed: dated exactly, or interval-censored between tests."""

from dataclasses import dataclass

BIOPSY = "biopsy"


@dataclass(frozen=True)
class Observation:
    """Estimators ask `interval_censored` and `found_by_test`; sentences and protocols ask `test`.

    found_by_test: the events that happen unseen and that only a test finds, the event of interest first. All others
        are dated exactly.
    """

    found_by_test: tuple[str, ...] = ()

    @property
    def interval_censored(self) -> bool:
        """Whether the event of interest is known only to lie between two tests."""
        return bool(self.found_by_test)

    @property
    def test(self) -> str | None:
        """What the test that finds the event of interest is called."""
        return BIOPSY if self.interval_censored else None
