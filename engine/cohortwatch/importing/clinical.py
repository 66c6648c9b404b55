"""Yes, no and rectal examinations, as clinicians write them."""

import re

from cohortwatch.formula.expressions import code

YES_NO = {"yes": 1.0, "y": 1.0, "true": 1.0, "checked": 1.0, "no": 0.0, "n": 0.0, "false": 0.0, "unchecked": 0.0}

_NOT_PALPABLE = r"c?t1[abc]?|0|normal|benign|negative|neg|smooth|(non-?|not|im|un)palpable|unremarkable|notsuspicious|-"
_PALPABLE = r"c?t[234][abc]?|>c?t1c|1|abnormal|positive|pos|palpable|nodule|nodular|suspicious|induration|indurated|\+"


def palpable(text: str) -> float | None:
    """1 for a tumour that can be felt (T2 and above), 0 for none, and None for an unknown word."""
    written = code(text).rstrip(".")
    if re.fullmatch(_NOT_PALPABLE, written):
        return 0.0
    return 1.0 if re.fullmatch(_PALPABLE, written) else YES_NO.get(written)
