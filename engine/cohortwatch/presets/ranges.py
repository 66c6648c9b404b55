"""What no result can lie outside, unless a mapping's `ranges` says otherwise. The limits are set far beyond disease."""

from math import inf

# By name, without capitals or punctuation: the lowest, the highest, and the units that the highest is for.
_PSA = (0.0, 100_000.0, ("ng/mL", "ug/L"))
_HCG = (0.0, 100_000_000.0, ("IU/L", "U/L", "mIU/mL"))
_ANTIGEN = (0.0, 10_000_000.0, ("U/mL", "kU/L"))
RANGES: dict[str, tuple[float, float, tuple[str, ...]]] = {
    "age": (-inf, 130.0, ("years",)),
    **dict.fromkeys(("psa", "totalpsa", "tpsa", "freepsa"), _PSA),
    **dict.fromkeys(("hcg", "bhcg", "betahcg"), _HCG),
    **dict.fromkeys(("ca125", "ca199", "ca153"), _ANTIGEN),
    **dict.fromkeys(("he4", "cea", "afp", "bilirubin", "bili", "albumin", "psad", "psadensity"), (0.0, inf, ())),
}
