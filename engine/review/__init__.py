"""The monthly review: changes between snapshots, the worklist and model monitoring."""
