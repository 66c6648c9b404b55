"""The monthly review: changes between snapshots, the worklist, monitoring of the approved model, and reports."""
