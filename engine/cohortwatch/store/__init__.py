"""The DuckDB store. No other package touches DuckDB."""
