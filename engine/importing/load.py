"""Reading a cohort's files by its mapping."""

import pandas as pd

from engine.analysis.mapping import Mapping
from engine.cohort.records import About, Records, make_records


def read_records(mapping: Mapping, about: About | None = None) -> Records:
    """Read the mapping's files; `about` gives what files cannot say, such as the title."""
    names = {mapping.id: "id", mapping.time: "time", mapping.end: "end", mapping.outcome: "status"}

    def read(file: str | None, more: dict[str | None, str]) -> pd.DataFrame | None:
        return pd.read_csv(file, dtype={mapping.id: str}).rename(columns=names | more) if file else None

    about = (about or About()).model_copy(update={"time_unit": mapping.time_unit})
    biopsies = read(mapping.biopsies, {mapping.biopsy_result: "result"})
    return make_records(about, read(mapping.subjects, {}), read(mapping.visits, {}), biopsies)
