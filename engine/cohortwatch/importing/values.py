"""The values of a marker or a numeric covariate: codes, units and possible ranges."""

import re
from collections.abc import Callable

import numpy as np
import pandas as pd

from cohortwatch.base import TimeUnit
from cohortwatch.cohort.clock import time_unit_of
from cohortwatch.cohort.mapping import ColumnMapping
from cohortwatch.cohort.records import Records
from cohortwatch.cohort.units import unit_key
from cohortwatch.errors import DataError
from cohortwatch.formula.expressions import code
from cohortwatch.importing.clinical import DRE_NAMES, SCAN_SCALES, YES_NO, palpable, scan_score
from cohortwatch.importing.sheets import distinct, filled, key_of, matching
from cohortwatch.importing.source import ERROR_CELL, Source, among, setting
from cohortwatch.numerics.arrays import Floats, Mask
from cohortwatch.presets.mri import SCORES
from cohortwatch.presets.ranges import RANGES

MOST_CATEGORIES = 12
USUAL_UNITS = {"psa": "ng/mL", "hcg": "IU/L"}
MOST_SLIPS = 0.05
MOST_MISSING_CODES = 5
# A number written in nines is a code if it is so many times the largest of so many other values.
_NINES, _CODE_TIMES, _FEWEST_OTHERS = 10.0 ** np.arange(2, 9) - 1, 10, 20
_CODE = "a code: all nines, and far from the other values. List it in `missing`, or set `ranges`"


class UnknownUnit(DataError):
    """A value in a unit for which the mapping has no factor. The Import page turns it into a question."""

    def __init__(self, message: str, name: str, unit: str, wanted: str) -> None:
        super().__init__(
            f"{message} Say how to convert it on the Import page, or with "
            f'units = {{ "{name}" = "{wanted}" }} and conversions = {{ "{name}" = {{ "{unit}" = FACTOR }} }}.'
        )
        self.question, self.name, self.unit, self.wanted = message, name, unit, wanted

    def settled(self, mapping: ColumnMapping, factor: float) -> ColumnMapping:
        factors = (setting(mapping.conversions, self.name) or {}) | {self.unit: factor}
        units, conversions = mapping.units | {self.name: self.wanted}, mapping.conversions | {self.name: factors}
        return mapping.model_copy(update={"units": units, "conversions": conversions})


def coding(source: Source, column: str, name: str, cells: pd.Series) -> Callable[[str], float | None] | None:
    """How words become numbers, if the column holds words that the mapping or common usage explains."""
    mapping = source.mapping
    own = {code(word): number for word, number in (setting(mapping.codes, name, column) or {}).items()}
    sample = [text for text in cells[filled(cells)].iloc[:500].unique() if not text.replace(".", "").isdigit()]
    if among(name, mapping.dre) or among(column, mapping.dre) or (sample and key_of(name) in DRE_NAMES):
        return lambda text: own.get(code(text), palpable(text))
    if own:
        return lambda text: own.get(code(text))
    if sample and 2 * sum(code(text) in YES_NO for text in sample) > len(sample) and not _mostly_digits(cells):
        return lambda text: YES_NO.get(code(text))
    return None


def scan_digits(column: str, name: str, cells: pd.Series) -> pd.Series | None:
    """The cells with each MRI score as its digit, if their name or their wording shows that they are such scores."""
    if not (_is_called_a_scan(column, name) or cells.str.match(f"(?i:{SCAN_SCALES})").any()):
        return None
    index, texts = distinct(cells)
    scores = [scan_score(text) for text in texts]
    digits = [score[0] if score else text for score, text in zip(scores, texts, strict=True)]
    if digits == texts and not re.search(SCAN_SCALES, key_of(name)):
        return None
    return pd.Series(pd.array(digits, dtype=cells.dtype)[index], index=cells.index)


def _is_called_a_scan(column: str, name: str) -> bool:
    return bool(re.search(rf"(?i){SCAN_SCALES}|mri|scan", f"{key_of(name)} {key_of(column)}"))


def _off_the_scale(value: Floats) -> Mask:
    """A rare 9 or 3.5 among scores up to 5. Zero may be a scan without a lesion, and a 6 shows a count."""
    stray = ~np.isnan(value) & ~np.isin(value, (0, *SCORES))
    is_scale = np.isin(SCORES, value).sum() > 2 and SCORES[-1] + 1 not in value
    return stray & is_scale & (stray.sum() <= MOST_SLIPS * np.count_nonzero(~np.isnan(value)))


def _refuse_mixed_scales(source: Source, column: str, cells: pd.Series) -> None:
    if len({score[1] for score in map(scan_score, cells.unique()) if score} - {""}) > 1:
        raise DataError(
            f"{source.name}, column '{source.sheet.column(column)}' mixes scales, such as PI-RADS and PRECISE, whose "
            "scores mean different things. Give each a column, or give each score a number in `codes`."
        )


def _mostly_digits(cells: pd.Series) -> bool:
    return bool(2 * cells.str.match(r"[-<>]?\d").sum() > filled(cells).sum())


def read_values(
    source: Source, column: str, name: str, cells: pd.Series, units: dict[str, str], stated: pd.Series | None = None
) -> tuple[Floats, np.ndarray]:
    """Values in the unit of `name`, and their limits; NaN for a blank or a cell that is set aside.

    `cells` are some rows of the column, with their index, and `stated` their units. `units` learns the unit met.
    """

    def rows(mask: Mask) -> Mask:
        spread = np.zeros(len(source.sheet), dtype=bool)
        spread[cells.index[mask]] = True
        return spread

    if meaning := coding(source, column, name, cells):
        index, texts = distinct(cells)
        value = np.array([meaning(text) if text else None for text in texts], dtype=float)[index]
        errors = matching(cells, ERROR_CELL)
        source.unreadable(rows(errors), rows(filled(cells)), column, "a spreadsheet's error")
        source.refuse(
            rows(filled(cells) & np.isnan(value) & ~errors),
            column,
            f"is a new code for {name}. Give it a number in `codes`, or list it in `missing`",
        )
        return value, np.zeros(len(cells), dtype=np.int8)

    if (scores := scan_digits(column, name, cells)) is not None:
        _refuse_mixed_scales(source, column, cells)
    numbers = source.numbers(column, cells if scores is None else scores)
    value, stated_range = numbers.value.copy(), setting(source.mapping.ranges, name, column)
    stored = _stored_values(source.known, name)
    if not stated_range and (scores is not None or _is_called_a_scan(column, name)):
        stray = _off_the_scale(np.concatenate([value, stored]))[: len(value)]
        source.ledger.note(rows(stray), "excluded", "no score from 1 to 5", source.sheet.column(column), lost=True)
        value[stray] = np.nan
    if scores is not None and np.isin(value[~np.isnan(value)], SCORES).all():
        source.scores.add(name)
    source.ask_decimal_mark(rows(numbers.doubtful), column)
    source.unreadable(rows(numbers.bad), rows(filled(cells)), column, "not a number")
    written = pd.Series(numbers.unit, index=cells.index)
    if stated is not None:
        in_cells = len(numbers.unit.categories) > 1
        written = written.astype(stated.dtype).where(written != "", stated) if in_cells else stated
        if set((setting(source.mapping.conversions, name) or {}).values()) - {1}:
            bare = ~filled(written) & ~np.isnan(value)
            reason = f"without a unit, though {name} comes in several"
            source.unreadable(rows(bare), rows(filled(cells)), column, reason)
            value[bare] = np.nan
    index, met = distinct(written[~np.isnan(value)])
    # Unless the mapping names one, the marker's unit is the commonest. Values without a unit are in the usual one,
    # which a few cells in another must not change.
    if "" in met and len(met) > 1 and key_of(name) in USUAL_UNITS and 2 * (index == met.index("")).sum() > len(index):
        units.setdefault(name, setting(source.mapping.units, name) or USUAL_UNITS[key_of(name)])
    for at in np.argsort(-np.bincount(index), kind="stable"):
        if met[at]:
            units.setdefault(name, setting(source.mapping.units, name) or met[at])
    factors = [_factor(source, name, unit, units.get(name, "")) for unit in met]
    if None in factors:
        unit = met[factors.index(None)]
        cell = source.first_cell(rows((written == unit).to_numpy(dtype=bool) & ~np.isnan(value)), column)
        raise UnknownUnit(f"{cell} is in '{unit}', but {name} is in '{units[name]}'.", name, unit, units[name])
    value[~np.isnan(value)] *= np.array(factors, dtype=float)[index]

    unit = units.get(name) or setting(source.mapping.units, name) or ""
    low, high = stated_range or _usual_range(name, unit, value, source.mapping.time_unit)
    impossible = (value < low) | (value > high)
    bounds = " or ".join(
        text for text, bound in ((f"below {low:g}", low), (f"above {high:g}", high)) if np.isfinite(bound)
    )
    source.ledger.note(
        rows(impossible), "excluded", f"an impossible value, {bounds}", source.sheet.column(column), lost=True
    )
    value[impossible] = np.nan
    if not stated_range:
        codes = _stray_nines(np.where(numbers.limit == 0, numbers.value, np.nan), value, stored)
        if np.isfinite(high):
            # Disease reaches so high in this marker, and leaving out a true PSA of 999 would reassure.
            source.ledger.note(rows(codes), "used", f"perhaps {_CODE}", source.sheet.column(column))
        else:
            source.ledger.note(rows(codes), "excluded", f"taken for {_CODE}", source.sheet.column(column), lost=True)
            value[codes] = np.nan
    return value, numbers.limit


def _stored_values(known: Records | None, name: str) -> Floats:
    """A few new values are judged among these, as they would be in a whole extract."""
    if known is None:
        return np.empty(0)
    if name in known.covariates and known.covariates[name].dtype.kind == "f":
        return known.covariates[name].dropna().to_numpy()
    return known.measurements.loc[known.measurements["marker"] == name, "value"].to_numpy(float)


def _stray_nines(written: Floats, value: Floats, stored: Floats) -> Mask:
    """Such as an albumin of 999, or -99. A marker may truly leap to 99, so that is a code only among whole numbers."""
    nines, size = np.isin(np.abs(written), _NINES), np.abs(value)
    others = np.concatenate([size[~nines & ~np.isnan(size)], np.abs(stored[~np.isin(np.abs(stored), _NINES)])])
    nines &= (written != _NINES[0]) | (others % 1 == 0).all()
    return nines & (len(others) >= _FEWEST_OTHERS) & (size > _CODE_TIMES * others.max(initial=0))


def _usual_range(name: str, unit: str, values: Floats, time_unit: TimeUnit) -> tuple[float, float]:
    """That of a preset. A few codes such as -99 are impossible, but many different negative values are logarithms."""
    low, high, usual_units = RANGES.get(key_of(name), (-np.inf, np.inf, ()))
    if len(np.unique(values[values < low])) > MOST_MISSING_CODES:
        low = -np.inf
    if unit and unit_key(unit) not in map(unit_key, usual_units) and time_unit_of(unit) not in usual_units:
        return low, np.inf
    beyond, known = values[values > high], np.count_nonzero(~np.isnan(values))
    if "years" in usual_units and len(np.unique(beyond)) > MOST_MISSING_CODES and len(beyond) > MOST_SLIPS * known:
        # Too many to be slips. If it is nearly all, and times are not in years, the age is on the cohort's own scale.
        if time_unit != "years" and not unit and len(beyond) > (1 - MOST_SLIPS) * known:
            return low, np.inf
        raise DataError(
            f"'{name}' is above {high:g} in {len(beyond):,} of {known:,} rows, so it is not in years. Say what it is "
            f'in, such as units = {{ "{name}" = "months" }}, or correct the column.'
        )
    return low, high


def _factor(source: Source, name: str, unit: str, wanted: str) -> float | None:
    if not unit or unit_key(unit) == unit_key(wanted):
        return 1.0
    conversions = setting(source.mapping.conversions, name) or {}
    return {unit_key(other): factor for other, factor in conversions.items()}.get(unit_key(unit))


def one_spelling(cells: pd.Series) -> pd.Series:
    """Text in which `F` and `f`, or `1` and `1.0`, are both written as the commoner of the two is."""
    index, texts = distinct(cells)
    spelling: dict[str, str] = {"": ""}
    counts = np.bincount(index, minlength=len(texts))
    for _, text in sorted(zip(-counts, texts, strict=True)):
        spelling.setdefault(code(text).removesuffix("."), text)
    return pd.Series(
        np.array([spelling[code(text).removesuffix(".")] for text in texts], dtype=object)[index], index=cells.index
    )
