"""What stored models are called: a name that someone gave, or a title that tells one from its near twins."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from pydantic import BaseModel

from cohortwatch.analysis.file import Analysis
from cohortwatch.models.registry import covariates_of
from cohortwatch.store.database import Store
from cohortwatch.store.runs import RunEntry
from cohortwatch.store.settings import model_names
from cohortwatch.store.snapshots import Snapshot, every_snapshot, find_snapshot
from cohortwatch.words import day, model_title, setting_words

MOST_DIFFERENCES = 2


def run_titles(store: Store, snapshot: Snapshot, entries: Sequence[RunEntry]) -> dict[str, str]:
    """By id, for a page that shows `snapshot`. `entries` are oldest first, and the oldest of twins keeps its title."""
    dates = {one.id: day(one.about.cutoff or one.loaded_at) for one in every_snapshot(store, snapshot.cohort)}
    names = model_names(store, snapshot.cohort)
    titles: dict[str, str] = {}
    firsts: dict[str, RunEntry] = {}
    for entry in entries:
        title, fitted_on = model_title(entry.analysis, snapshot.about), str(entry.analysis.cohort.snapshot)
        if fitted_on != snapshot.id and fitted_on in dates:
            title += f", on data to {dates[fitted_on]}"
        if differences := _differences(firsts.setdefault(title, entry).analysis, entry.analysis):
            title += f" ({'; '.join(differences[:MOST_DIFFERENCES])})"
        titles[entry.id] = names.get(entry.id, title)
    seen: Counter[str] = Counter()
    for id, title in titles.items():
        seen[title] += 1
        titles[id] = title if seen[title] == 1 else f"{title}, version {seen[title]}"
    return titles


def exported_analysis(store: Store, analysis: Analysis, title: str) -> str:
    """The analysis file of a stored run, headed by what it is and which data it needs."""
    snapshot = find_snapshot(store, str(analysis.cohort.snapshot))
    dated = f"to {day(snapshot.about.cutoff)}" if snapshot.about.cutoff else f"loaded {day(snapshot.loaded_at)}"
    columns = [*analysis.model.marker_names, *sorted(covariates_of(analysis.model) - {"time"})]
    lines = [
        f"{title}. Repeat it with: cohortwatch run THIS_FILE",
        f"It holds no data. It needs the cohort '{snapshot.cohort}' ({snapshot.about.title}), data {dated},",
        f"which is snapshot {snapshot.id} in the store that it came from or in a backup of that store.",
        "To run it on files, put the cohort's mapping (Import page, Earlier loads) in place of `snapshot`.",
        f"The model reads: {', '.join(columns) or 'the outcome alone'}.",
    ]
    # A control character, which a title may hold, would end a comment or spoil the file.
    comments = ("".join(filter(str.isprintable, line)) for line in lines)
    return "".join(f"# {line}\n" for line in comments) + "\n" + analysis.to_toml()


def _differences(first: Any, other: Any, name: str = "") -> list[str]:
    """The settings of `other` that are not those of `first`, in words."""
    if first == other:
        return []
    if isinstance(other, BaseModel) and type(first) is type(other):
        fields = {key: field.title or key for key, field in type(other).model_fields.items() if key != "cohort"}
        return [
            words for key in fields for words in _differences(getattr(first, key), getattr(other, key), fields[key])
        ]
    if isinstance(other, tuple) and other and isinstance(other[0], BaseModel) and len(first) == len(other):
        return [words for pair in zip(first, other, strict=True) for words in _differences(*pair)]
    if name == "plan":
        return ["validated" if other else "not validated"]
    return [f"{name.replace('_', ' ').lower()}: {setting_words(other)}"]
