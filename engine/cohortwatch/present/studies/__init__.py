"""A simulation study's design and results, beside the published ones."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import pandas as pd

from cohortwatch.present.reports.document import Document
from cohortwatch.present.section import Section
from cohortwatch.present.studies import binary, policies, screening
from cohortwatch.studies.catalogue import STUDIES, Study, name_of

_SHOWN = {"screening": screening, "binary": binary, "policies": policies}


def design_section(study: Study) -> Section:
    """What is simulated, and which published figures cannot be reproduced and why."""
    shown = _SHOWN[name_of(study)]
    section = Section("", shown.design(study))
    if not any(cell.as_published for cell in study.cells):
        return replace(section, notes=[f"These settings are not those of {shown.PAPER}, so nothing is published."])
    return replace(section, warnings=[shown.UNMATCHED], notes=[f"Published figures: {shown.PAPER}."])


def result_sections(study: Study, results: pd.DataFrame, failures: Sequence[str] = ()) -> list[Section]:
    """Without results, the published figures alone."""
    name = name_of(study)
    summary = STUDIES[name].summary(study, results)
    sections = (
        _SHOWN[name].sections(study, summary, results) if summary[["estimate", "published"]].count().any() else []
    )
    if not failures:
        return sections
    reason = Counter(failures).most_common(1)[0][0]
    warning = f"Replications that could not be fitted, and are left out: {len(failures):,}. Most often: {reason}"
    first, *others = sections or [Section("Results")]
    return [replace(first, warnings=[warning, *first.warnings]), *others]


def study_report(study: Study, sections: Sequence[Section]) -> Document:
    settings = ", ".join(f"{key} = {value}" for key, value in study.model_dump(mode="json", exclude={"model"}).items())
    title = f"Simulation study: {STUDIES[name_of(study)].title.lower()}"
    return Document(title, [design_section(study), *sections], settings, "Simulated data: no real patients.")
