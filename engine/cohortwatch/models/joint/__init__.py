"""The joint model of markers and time to event."""
