"""Which option an answer names. One reading holds for a whole file, and it is never a guess."""

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from qtgvqa.pipeline.datasets.sheets.columns import Options, single_spaced
from qtgvqa.pipeline.datasets.sheets.option_lists import split_letter
from qtgvqa.pipeline.datasets.sheets.split_column import read_marks
from qtgvqa.pipeline.datasets.sheets.table import Table, squashed, whole_number

_LETTER = re.compile(r"(?:(?:option|choice)[ _]?)?\(?([a-z])[).]?")
_STRAY_SHARE = 0.05  # of the rows: so few may be typing errors, and do not rule a reading out
_SAMPLE_ROWS = 200


class Reading(NamedTuple):
    meaning: str
    column: str  # the name that states this reading in a spreadsheet
    find: Callable[[str, Options], int | None]
    first_number: int | None = None


def _from_one(cell: str, _options: Options) -> int | None:
    number = whole_number(cell)
    return None if number is None else number - 1


def _by_letter(cell: str, _options: Options) -> int | None:
    match = _LETTER.fullmatch(cell.lower())
    return ord(match[1]) - ord("a") if match else None


def _by_text(cell: str, options: Options) -> int | None:
    """The first of identical options. Spelling counts only where it tells options apart."""
    if not (text := single_spaced(cell)):
        return None
    if text in options:
        return options.index(text)
    plain = _plain(text)
    alike = {option for option in options if _plain(option) == plain}
    if len(alike) == 1:
        return options.index(alike.pop())
    index, rest = split_letter(text)  # as in "B. White"
    if index is not None and index < len(options) and _plain(options[index]) == _plain(rest):
        return index
    return None


def _plain(text: str) -> object:
    """Without letter case, a full stop, or the ".0" that pandas gives a number."""
    number = whole_number(text)
    return text.casefold().rstrip(".") if number is None else number


FROM_0 = Reading("an option's index, counted from 0", "answer_from_0", lambda cell, _: whole_number(cell), 0)
FROM_1 = Reading("an option's number, counted from 1", "answer_from_1", _from_one, 1)
LETTER = Reading("an option's letter", "answer_letter", _by_letter)
TEXT = Reading("an option's text", "answer_text", _by_text)
READINGS = (FROM_0, FROM_1, LETTER, TEXT)


def stated_readings(table: Table) -> list[Reading]:
    """The one that the answer's column was named with, if any."""
    return [reading for reading in READINGS if reading.column in table.named]


def readings_of(table: Table, name: str) -> list[Reading]:
    """Those that the names of the answer's column and of the first option's leave open."""
    by_name = [reading for reading in READINGS if squashed(reading.column) == squashed(name)]
    if stated := stated_readings(table) or by_name:
        return stated
    # Columns from option1 settle nothing: TGIF-QA has them, with answers from 0.
    counts_from_0 = table.roles["options"][0].endswith("0")
    return [reading for reading in READINGS if not (counts_from_0 and reading is FROM_1)]


def plausible(table: Table, name: str, options: Sequence[Options], *readings: Reading) -> Sequence[Reading]:
    """Those that fit half of the first rows, or else all. It saves trying each on the whole of a large file."""
    first_rows = zip(table.rows[:_SAMPLE_ROWS], options, strict=False)
    sample = [(row[name], offered) for (_, row), offered in first_rows if row[name]]

    def fits(reading: Reading) -> bool:
        return 2 * sum(reading.find(cell, offered) is not None for cell, offered in sample) >= len(sample)

    return [*filter(fits, readings)] or readings


class _Attempt(NamedTuple):
    reading: Reading
    answers: list[int | None]
    problems: list[str]
    unread: int  # cells that have not even the reading's form


def read_answers(table: Table, name: str, options: Sequence[Options], *readings: Reading) -> list[int | None]:
    """By the one reading that fits every row. A column that is empty throughout counts as absent."""
    if not table.has_values(name):
        return [None] * len(options)
    options = _of_answered_splits(table, name, options)
    attempts = [_attempt(table, name, options, reading) for reading in readings]
    best = min(attempts, key=lambda attempt: (len(attempt.problems), attempt.unread))
    table.problems += best.problems
    if best.problems and len(readings) > 1:
        table.problems.append(
            f"most rows fit if {name} is {best.reading.meaning}. If it is not, rename the column to "
            + " or ".join(other.column for other in READINGS if other is not best.reading)
            + _naming_advice(table, name)
        )
    if not best.problems and len(readings) > 1:
        answered = sum(map(bool, options))
        fitting = [attempt for attempt in attempts if len(attempt.problems) <= _STRAY_SHARE * answered]
        _check_choice(table, name, options, best, fitting)
    return best.answers


def _of_answered_splits(table: Table, name: str, options: Sequence[Options]) -> Sequence[Options]:
    """A split may withhold all of its answers. Its rows then get no options here, and are not tried."""
    if not (marks := read_marks(table)):
        return options
    answered = {mark for mark, cell in zip(marks, table.column(name), strict=True) if cell}
    return [offered if mark in answered else () for mark, offered in zip(marks, options, strict=True)]


def _check_choice(table: Table, name: str, options: Sequence[Options], best: _Attempt, fitting: list[_Attempt]) -> None:
    for rival in fitting:
        for (place, row), offered, ours, theirs in zip(table.rows, options, best.answers, rival.answers, strict=True):
            if ours is not None and theirs is not None and offered[ours] != offered[theirs]:
                meanings = f"{offered[ours]!r} or {offered[theirs]!r}"
                evidence = f"only {', '.join(map(_place_of, rival.problems[:10]))} against the second"
                table.problems.append(
                    f"{place}: {name} {row[name]!r} is ambiguous: it may mean {meanings}, "
                    f"with {evidence if rival.problems else 'no row to settle it'}. Rename the column to "
                    + ", or to ".join(f"{attempt.reading.column} for {attempt.reading.meaning}" for attempt in fitting)
                    + _naming_advice(table, name)
                )
                return
    if best.reading.first_number is None:
        return
    for (place, row), offered, answer in zip(table.rows, options, best.answers, strict=True):
        if answer is not None:
            table.remarks.append(
                f"{name} is read as {best.reading.meaning}, so {row[name]} in {place} means {offered[answer]!r}."
            )
            return


def _naming_advice(table: Table, name: str) -> str:
    return f". To leave the file as it is, give that name as the role in --column ROLE={table.spellings[name]}"


def _place_of(problem: str) -> str:
    return problem.partition(":")[0]


def _attempt(table: Table, name: str, options: Sequence[Options], reading: Reading) -> _Attempt:
    """A row that does not fit has no answer."""
    answers: list[int | None] = [None] * len(options)
    problems = []
    unread = 0
    for at, ((place, row), offered) in enumerate(zip(table.rows, options, strict=True)):
        if not offered:
            continue  # already reported, or in a split without answers
        cell = row[name]
        index = reading.find(cell, offered)
        if index is None:
            problems.append(f"{place}: {name} {cell!r} is not {reading.meaning}")
            unread += 1
        elif not 0 <= index < len(offered):
            first = reading.first_number
            span = f"the {len(offered)} options" if first is None else f"{first} to {first + len(offered) - 1}"
            problems.append(f"{place}: {name} {cell} is outside {span}")
        elif not offered[index]:
            problems.append(f"{place}: {name} {cell} points at a blank option")
        else:
            answers[at] = index
    return _Attempt(reading, answers, problems, unread)
