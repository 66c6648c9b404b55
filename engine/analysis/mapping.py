"""Where a cohort's files are, and what their columns mean."""

from pathlib import Path
from typing import Self

from engine.analysis.base import Frozen, TimeUnit


class Mapping(Frozen):
    subjects: str | None = None
    visits: str | None = None
    biopsies: str | None = None
    id: str = "id"
    time: str = "time"
    time_unit: TimeUnit = "years"
    end: str | None = None
    outcome: str | None = None
    biopsy_result: str | None = None

    def beside(self, folder: Path) -> Self:
        """The same mapping with its files looked for in `folder`."""
        files = {key: getattr(self, key) for key in ("subjects", "visits", "biopsies")}
        return self.model_copy(update={key: str(folder / name) for key, name in files.items() if name})
