"""The table that compares models: by likelihood where they share one, and by their accuracy on the same people."""

from collections.abc import Mapping
from dataclasses import dataclass

import pandas as pd

from cohortwatch.validation.comparing import Comparison
from cohortwatch.validation.likelihoods import Candidate, likelihood_table
from cohortwatch.validation.sample import LandmarkWindow

SCORES = ("auc", "brier")


@dataclass(frozen=True, eq=False)
class ModelTable:
    """frame: by model, the columns of `likelihood_table`. With a `window`, each of SCORES follows with its limits,
    and its paired `_gain` over the first model that was scored, with limits and p. A gain in Brier score is a fall."""

    frame: pd.DataFrame
    notes: list[str]
    window: LandmarkWindow | None = None

    @classmethod
    def of(
        cls,
        models: Mapping[str, Candidate | None],
        comparison: Comparison | None = None,
        window: LandmarkWindow | None = None,
    ) -> "ModelTable":
        """A model is None where only its risks are known. `comparison` has those that were validated."""
        frame, notes = likelihood_table({name: model for name, model in models.items() if model})
        frame = frame.reindex(list(models)).rename_axis("model")
        if comparison is None or window is None:
            return cls(frame, notes)
        if in_sample := [name for name, one in comparison.given.items() if one.method == "apparent"]:
            notes.append(f"Scored in sample, which flatters the larger model: {', '.join(in_sample)}.")
        if comparison.narrowed:
            notes.append("Only the people whom every one of these models could score are counted.")
        return cls(frame.join(_scores(comparison, window)), notes, window)


def _scores(comparison: Comparison, window: LandmarkWindow) -> pd.DataFrame:
    differences = comparison.differences(window).set_index(["other", "metric"])
    lines: dict[str, dict[str, float]] = {}
    for name, validation in comparison.validations.items():
        metrics = window.lines_of(validation.metrics).set_index("metric")
        line = lines[name] = {"as_of": window.as_of, "horizon": window.horizon}
        for score in (one for one in SCORES if one in metrics.index):
            estimate, lower, upper = metrics.loc[score, ["estimate", "lower", "upper"]]
            line |= {score: estimate, f"{score}_lower": lower, f"{score}_upper": upper}
            if (name, score) in differences.index:
                estimate, lower, upper, p = differences.loc[name, score]
                gain = (estimate, lower, upper) if score == "brier" else (-estimate, -upper, -lower)
                line |= dict(
                    zip((f"{score}_gain{end}" for end in ("", "_lower", "_upper", "_p")), (*gain, p), strict=True)
                )
    ends = ("", "_lower", "_upper", "_gain", "_gain_lower", "_gain_upper", "_gain_p")
    columns = ["as_of", "horizon", *(score + end for score in SCORES for end in ends)]
    return pd.DataFrame.from_dict(lines, orient="index").reindex(columns=columns)
