"""Array types. `Array` is the one for fields of a saved result: it is kept beside the JSON, not in it."""

from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import PlainSerializer, PlainValidator, SerializationInfo, ValidationInfo

Floats = NDArray[np.float64]
Ints = NDArray[np.intp]
Mask = NDArray[np.bool_]


def _look_up(value: Any, info: ValidationInfo) -> NDArray[Any]:
    return info.context[value] if isinstance(value, str) and info.context is not None else np.asarray(value)


def _set_aside(value: NDArray[Any], info: SerializationInfo) -> Any:
    if info.context is None:
        return value.tolist()
    name = f"array{len(info.context)}"
    info.context[name] = value
    return name


Array = Annotated[NDArray[Any], PlainValidator(_look_up), PlainSerializer(_set_aside, when_used="json")]
