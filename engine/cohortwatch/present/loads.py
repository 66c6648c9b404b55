"""A cohort's loads, and what another would do to its worklist."""

from collections.abc import Sequence

import pandas as pd

from cohortwatch.present.section import Section, Table
from cohortwatch.store.snapshots import Snapshot


def snapshot_table(snapshots: Sequence[Snapshot]) -> pd.DataFrame:
    """The latest first."""
    current = next((one for one in reversed(snapshots) if one.in_force), None)
    rows = [
        (
            one.id,
            one.dated,
            f"{one.loaded_at:%Y-%m-%d %H:%M}",
            "current" if one is current else one.state,
            "closed" if one.reviewed else "",
            one.withdrawn or "",
        )
        for one in reversed(snapshots)
    ]
    return pd.DataFrame(rows, columns=["Snapshot", "Data to", "Loaded (UTC)", "State", "Review", "Why withdrawn"])


def effect_section(before: dict[str, int], after: dict[str, int]) -> Section:
    """Of two results of `clinic.preview.worklist_counts`."""
    table = pd.DataFrame({"Now": before, "With these files": after}).fillna(0).astype(int)
    table["Change"] = table["With these files"] - table["Now"]
    return Section(
        "What it would do to the worklist",
        tables=[Table("", table.reset_index(names="People"), dict.fromkeys(table, 0))],
        notes=["Before deferrals, silent sites and personalised biopsy dates."],
    )
