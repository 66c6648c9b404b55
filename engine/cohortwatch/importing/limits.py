"""How much one load may hold. Each limit is checked before the work that it guards."""

from cohortwatch.errors import DataError

LIMITS = {
    "bytes": 1_000_000_000,
    "bytes once unpacked": 4_000_000_000,
    "rows": 20_000_000,
    "columns": 2_000,
    "cells": 200_000_000,
    "people": 1_000_000,
    "values": 20_000_000,
}


def check_size(what: str, found: int, where: str) -> None:
    if found > LIMITS[what]:
        raise DataError(
            f"{where} has {found:,} {what}, and Cohortwatch reads at most {LIMITS[what]:,}. "
            "Export only the people and columns that the cohort needs."
        )


def check_shape(rows: int, columns: int, where: str) -> None:
    for what, found in (("rows", rows), ("columns", columns), ("cells", rows * columns)):
        check_size(what, found, where)
