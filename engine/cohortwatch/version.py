"""The version, which is part of the id of every run."""

__version__ = "0.2.0"

# Newest first. What they worked out may be in a store.
EARLIER_RELEASES = ("0.1.0",)
