"""Question types come from the data. A mistyped one would be the rarest, which IFWAA weighs most."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from difflib import get_close_matches
from unicodedata import normalize

from qtgvqa.pipeline.common.errors import InputError
from qtgvqa.pipeline.datasets.sheets.columns import single_spaced
from qtgvqa.pipeline.datasets.sheets.table import Table

UNTYPED = "untyped"
MAX_TYPES = 1000
_MOST_SLIPS = 19  # a name on more questions than this was chosen
_SIC = re.compile(r"\s*[(\[]sic[)\]]$", re.IGNORECASE)
SUTD_TYPES = {
    "U": "Basic understanding",
    "A": "Attribution",
    "F": "Event forecasting",
    "R": "Reverse reasoning",
    "C": "Counterfactual inference",
    "I": "Introspection",
}


def read_types(table: Table, name: str) -> list[str]:
    """A column that is empty throughout counts as absent; one with gaps is an error."""
    return checked_types(table, name, table.column(name)) if table.has_values(name) else [UNTYPED] * len(table.rows)


def checked_types(table: Table, label: str, cells: Sequence[str]) -> list[str]:
    """Each row's type in its usual spelling. Empty and mistyped ones go into the table's problems."""
    tidy = {cell: tidy_type(_SIC.sub("", cell)) for cell in set(cells)}
    spelling = usual_spellings(map(tidy.__getitem__, cells))
    types = [spelling[tidy[cell]] for cell in cells]
    counts = Counter(types)
    if len(counts) > MAX_TYPES:
        raise InputError(f"{table.path}: {len(counts):,} question types exceed the limit of {MAX_TYPES:,}")
    meant = {spelling[tidy[cell]] for cell in tidy if _SIC.search(cell)}
    faults = {}
    for name, reason in look_alikes(counts).items():
        if name in meant:
            continue
        if counts[name] <= _MOST_SLIPS:
            way_through = f"If it is a type of its own, write {name + ' (sic)'!r} in one of its rows"
            faults[name] = f"unknown {label} {name!r}; {reason}. {way_through}"
        else:
            table.remarks.append(f"{label} {name!r} is taken as a type of its own. If that is wrong: {reason}.")
    faults[""] = f"{label} is empty"
    table.problems += [
        f"{place}: {faults[name]}" for place, name in zip(table.places, types, strict=True) if name in faults
    ]
    return types


def tidy_type(name: str) -> str:
    return single_spaced(normalize("NFKC", name)).rstrip(".")


def usual_spellings(types: Iterable[str]) -> dict[str, str]:
    """Each type's commonest spelling among those that differ in letter case."""
    counts = Counter(types)
    commonest = {name.casefold(): name for name, _ in reversed(counts.most_common())}
    return {name: commonest[name.casefold()] for name in counts}


def look_alikes(counts: Mapping[str, int]) -> dict[str, str]:
    """The rare types that may be slips for another, each with the reason."""
    total = sum(counts.values())
    letters = [name for name in counts if name.upper() in SUTD_TYPES]
    is_sutd = len(letters) >= 3 and sum(counts[name] for name in letters) >= 0.8 * total
    reasons = {}
    for name, count in counts.items():
        if count > max(1, total / 100) or not name:
            continue
        # Names that differ only in a number, such as level1 and level2, are meant to.
        common = [other for other in counts if counts[other] >= 20 * count and _letters(other) != _letters(name)]
        if is_sutd and name not in letters and _is_like_a_letter(name, count):
            reasons[name] = f"the file otherwise uses SUTD-TrafficQA's letters {', '.join(SUTD_TYPES)}"
        elif len(name) > 3 and (near := get_close_matches(name, common, 1, cutoff=0.85)):
            reasons[name] = f"write {near[0]!r}"
    return reasons


def _is_like_a_letter(name: str, count: int) -> bool:
    """A key struck amiss, a letter's name written out, or one stray cell. Other words are types."""
    if count == 1 or (len(name) <= 2 and name.isascii()):
        return True
    return bool(get_close_matches(name.capitalize(), SUTD_TYPES.values(), cutoff=0.85))


def _letters(name: str) -> str:
    return "".join(character for character in name if not character.isdigit())
