"""Question types come from the data. A mistyped one would be the rarest, which IFWAA weighs most."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from difflib import get_close_matches
from unicodedata import normalize

from qtgvqa.pipeline.datasets.columns import single_spaced
from qtgvqa.pipeline.datasets.table import Table
from qtgvqa.pipeline.errors import InputError

UNTYPED = "untyped"
MAX_TYPES = 1000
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
    tidy = {cell: tidy_type(cell) for cell in set(cells)}
    spelling = usual_spellings(map(tidy.__getitem__, cells))
    types = [spelling[tidy[cell]] for cell in cells]
    counts = Counter(types)
    if len(counts) > MAX_TYPES:
        raise InputError(f"{table.path}: {len(counts):,} question types exceed the limit of {MAX_TYPES:,}")
    faults = {name: f"unknown {label} {name!r}; {reason}" for name, reason in mistyped(counts).items()}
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


def mistyped(counts: Mapping[str, int]) -> dict[str, str]:
    """The rare types that can hardly be meant, each with the reason."""
    total = sum(counts.values())
    letters = [name for name in counts if name.upper() in SUTD_TYPES]
    is_sutd = len(letters) >= 3 and sum(counts[name] for name in letters) >= 0.8 * total
    reasons = {}
    for name, count in counts.items():
        if count > max(1, total / 100) or not name:
            continue
        # Names that differ only in a number, such as level1 and level2, are meant to.
        common = [other for other in counts if counts[other] >= 20 * count and _letters(other) != _letters(name)]
        if is_sutd and name not in letters:
            reasons[name] = f"the file otherwise uses SUTD-TrafficQA's letters {', '.join(SUTD_TYPES)}"
        elif len(name) > 3 and (near := get_close_matches(name, common, 1, cutoff=0.85)):
            reasons[name] = f"write {near[0]!r} or, for a type of its own, a name less like it"
    return reasons


def _letters(name: str) -> str:
    return "".join(character for character in name if not character.isdigit())
