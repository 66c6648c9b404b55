"""The version, which is part of the id of every run."""

__version__ = "0.2.0"
