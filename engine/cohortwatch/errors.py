"""The three errors that the engine raises on purpose. Each says what is wrong, where, and what to do."""

from collections.abc import Iterable
from typing import Any


class CohortwatchError(Exception):
    """An error whose message is written for the user and shown without a traceback.

    In Python, `model` is the fitted model if it was only its validation that failed.
    """

    model: Any = None

    def add(self, sentence: str) -> None:
        self.args = (f"{self} {sentence}",)


class DataError(CohortwatchError):
    """The data cannot be read or used as they are. `person` is the id that the message names, if a model raised it."""

    person: str | None = None

    @classmethod
    def about(cls, before: str, person: str, after: str) -> "DataError":
        error = cls(f"{before} id '{person}'{after}")
        error.person = person
        return error

    def call_person(self, label: str) -> None:
        self.args = (str(self).replace(f" id '{self.person}'", f" id '{label}'", 1),)
        self.person = None


class SpecError(CohortwatchError):
    """The analysis or a setting asks for something that is unknown or makes no sense."""


class FitError(CohortwatchError):
    """The model could not be fitted to these data."""


class CohortwatchWarning(UserWarning):
    """In Python: the call gave a result, but left somebody or something out."""


def listing(values: Iterable[object], most: int = 5) -> str:
    """Name the first few values for a message: 'a', 'b' and 3 more."""
    names = [repr(str(value)) for value in values]
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")


def people(count: int) -> str:
    return "1 person" if count == 1 else f"{count:,} people"


def in_words(error: CohortwatchError | OSError | MemoryError) -> str:
    """A fault of the machine gets one line too."""
    if isinstance(error, MemoryError):
        return "The computer ran out of memory. Close other programs, or use fewer workers, people or markers."
    if not isinstance(error, OSError):
        return str(error)
    place = f": {error.filename}" if error.filename else ""
    return f"{error.strerror or error}{place}. Check that the folder is there and not read-only, and its disk not full."
