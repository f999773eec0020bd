"""Columns that were not taken, although ignoring them would drop an option, a segment or a split."""

import re
from difflib import get_close_matches

from qtgvqa.pipeline.datasets.sheets.roles import unused
from qtgvqa.pipeline.datasets.sheets.split_column import holds_splits, split_named
from qtgvqa.pipeline.datasets.sheets.table import Table

_OPTION = re.compile(r"(option|choice)(?!_(count|order|program)$)([\W_\d]|[a-z]$)")
_TIME = r"\d[\d.,:]*\s*(?:ms|s|sec)?"
_SPAN = re.compile(rf"[\[(\s\"']*{_TIME}(?:[\s\"',;\u2013-]+|\s*to\s*){_TIME}(?:[\])\"',].*)?")
_EDGE_PAIRS = ({"start", "end"}, {"begin", "end"}, {"from", "to"}, {"in", "out"}, {"onset", "offset"}, {"t0", "t1"})
_UNIT_WORDS = {"frame", "frames", "ms", "s", "sec", "seconds", "min", "time"}
_SPAN_WORDS = set("segment segments span interval window windows range time times timestamp timestamps ts".split())
_SPAN_QUALIFIERS = {"clip", "video", "relevant", "reference", *_UNIT_WORDS}
_FLAGS = {"0", "1", "true", "false", "yes", "no", "x", ""}


def check_unused_columns(table: Table) -> None:
    """They go into the table's problems."""
    words = {name: _words(table.spellings[name]) for name in unused(table) if table.has_values(name)}
    all_words = set().union(*words.values())
    edges = set().union(*(pair for pair in _EDGE_PAIRS if pair <= all_words))
    options = table.roles["options"]
    for name, own_words in words.items():
        if _is_like_an_option(table, name, options):
            meant = f"an option. Name it as {table.spellings[options[-1]]} is named, or list all with --column"
        elif "start" not in table.roles and _is_like_a_time(table, name, own_words, edges):
            meant = "the time of a segment. Give two columns, start and end, in seconds, or name them with --column"
        elif "split" not in table.roles and _is_like_a_split(table, name, own_words):
            meant = "a split. Give one column, split, with train, val or test in each row, or name it with --column"
        else:
            continue
        table.problems.append(
            f"the column {table.spellings[name]} looks like {meant}; or, to have it ignored, rename it."
        )


def _words(spelling: str) -> set[str]:
    return {word.lower() for word in re.findall(r"[A-Z]?[a-z]+\d*|[A-Z]+(?![a-z])\d*", spelling)}


def _is_like_an_option(table: Table, name: str, options: list[str]) -> bool:
    if "options" in table.named:
        return len(options) > 1 and _continues_series(name, options)
    if _OPTION.match(name):
        return True
    return len(name) > 4 and bool(get_close_matches(name, options, cutoff=0.75))


def _continues_series(name: str, options: list[str]) -> bool:
    """Such as pick3 after pick1 and pick2, which were named for a file that had only those."""
    is_series = len({option[:-1] for option in options}) == 1
    last = max(options)
    return is_series and name == last[:-1] + chr(ord(last[-1]) + 1)


def _is_like_a_time(table: Table, name: str, words: set[str], edges: set[str]) -> bool:
    if re.match(r"(start|end)([\W_]|frame|ms$)", name):
        return True
    # A column such as rear_end or speed_range is no time, so the other words and the cells decide.
    if words & edges or (words & {"start", "begin", "end"} and words & _UNIT_WORDS):
        return all(re.fullmatch(_TIME, cell) for cell in table.column(name) if cell)
    if words & _SPAN_WORDS and words <= _SPAN_WORDS | _SPAN_QUALIFIERS:
        return all(_is_span(cell) for cell in table.column(name) if cell)
    return False


def _is_span(cell: str) -> bool:
    is_one_time = re.fullmatch(_TIME, cell)  # with a decimal comma
    return not is_one_time and bool(_SPAN.fullmatch(cell))


def _is_like_a_split(table: Table, name: str, words: set[str]) -> bool:
    if "split" in words:
        return holds_splits(table, name)
    if any(map(split_named, words)) and words & {"is", "set"}:  # such as is_test
        return {cell.lower() for cell in table.column(name)} <= _FLAGS
    return False
