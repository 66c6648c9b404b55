"""Slow work, run in a process of its own so that it survives a refresh and can be cancelled."""
