"""Immutable, validated values: the settings that users write and the results that the engine saves."""

import hashlib
from collections.abc import Mapping
from typing import Any, Literal, TypeVar
from urllib.parse import urlsplit

from pydantic import BaseModel, ConfigDict, ValidationError

from cohortwatch.errors import SpecError

TimeUnit = Literal["years", "months", "weeks", "days"]
LOOPBACK = ("127.0.0.1", "localhost", "::1")
DAYS: dict[TimeUnit, float] = {"years": 365.25, "months": 365.25 / 12, "weeks": 7.0, "days": 1.0}


class Frozen(BaseModel):
    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        defer_build=True,
        validate_by_name=True,
        serialize_by_alias=True,
        ser_json_inf_nan="constants",
    )


Settings = TypeVar("Settings", bound=Frozen)


def short_id(content: str | bytes) -> str:
    """The first 16 hexadecimal digits of the SHA-256. Stores hold such ids, so the rule can never change."""
    return hashlib.sha256(content.encode() if isinstance(content, str) else content).hexdigest()[:16]


def per_year(unit: TimeUnit) -> float:
    """How many of `unit` make a year."""
    return DAYS["years"] / DAYS[unit]


def checked(kind: type[Settings], values: Mapping[str, Any], where: str = "The analysis") -> Settings:
    """Build settings from a user's values, or raise a SpecError that names each key at fault."""
    try:
        return kind.model_validate(values)
    except ValidationError as error:
        raise SpecError(f"{where}: " + "; ".join(map(_problem, error.errors())) + ".") from None


def _problem(error: Mapping[str, Any]) -> str:
    key = ".".join(str(part) for part in error["loc"])
    if error["type"] == "extra_forbidden":
        return f"unknown key '{key}' (remove it or correct its spelling)"
    if error["type"] == "missing":
        return f"the key '{key}' is missing (add it)"
    message = error["msg"].removeprefix("Value error, ")
    return f"'{key}': {message}" if key else message


def is_private_channel(url: str) -> bool:
    """Whether a secret may be sent there: over TLS, or within this computer."""
    parts = urlsplit(url)
    return bool(parts.hostname) and (parts.scheme == "https" or (parts.scheme == "http" and parts.hostname in LOOPBACK))
