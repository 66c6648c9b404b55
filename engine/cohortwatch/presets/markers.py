"""What is proposed for a marker of a well-known name, in lower case. All three are harmful when they rise."""

from typing import Any

MARKERS: dict[str, dict[str, Any]] = {
    "psa": {
        "direction": "rising",
        "transform": "log2p1",
        "floor": 0,
        "distribution": "logistic",
        "association": ("value", "slope"),
        "choose": ("trend",),
    },
    "dre": {"direction": "rising"},
    "hcg": {"direction": "rising"},
}
