"""Speed and memory, beside the R peers where they are installed: `python -m benchmarks`."""
