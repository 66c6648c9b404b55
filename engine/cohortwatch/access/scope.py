"""What a signed-in person may see and do."""

from typing import Literal

import pandas as pd

from cohortwatch.base import Frozen

Role = Literal["team", "clinician", "viewer"]


class Scope(Frozen):
    """Everyone but the team is tied to one cohort and to the aggregates of one `shared` summary."""

    role: Role = "viewer"
    recipient: str
    cohort: str | None = None
    question: str | None = None
    shared: str | None = None
    sites: tuple[str, ...] = ()
    patients: tuple[str, ...] = ()

    def visible(self, people: pd.DataFrame) -> pd.Index:
        """The keys, among `Records.people`, of those whose own data may be shown."""
        if self.role == "team":
            return people.index
        named = people["site"].isin(self.sites) | people.index.isin(self.patients)
        return people.index[named & (self.role == "clinician")]
