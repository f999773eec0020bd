"""Rows from JSON: a value on each line, a list, or objects that wrap, key or nest their entries."""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from difflib import get_close_matches
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any

from qtgvqa.pipeline.common.errors import InputError
from qtgvqa.pipeline.datasets.sheets.rows import MAX_KEYS, Row, Sheet, lines

_NO_TITLE = re.compile(r'^\s*[\[{]|"\s*[:,]\s*["\d]')
_WHOLE_VALUE = re.compile(r"\s*[\[{].*[\]}]\s*")
_NOT_SPACE = re.compile(r"\S")
_SAMPLE_LINES = 100
_QUESTION_LISTS = ("mc_question", "questions", "qa")  # of one video; the first is Perception Test's
_ID_KEYS = frozenset({"id", "question_id", "record_id", "qid"})

IsHeader = Callable[[tuple[str, ...]], bool]  # whether an object with these keys is a row
_Object = dict[str, Any]


def is_json(text: str) -> bool:
    return bool(re.search(r'^\s*(\[\s*(["\[{]|\d+,)|\{\s*")', text[:10_000], re.MULTILINE))


def json_sheet(text: str, path: Path, problems: list[str], unread_keys: Sequence[str], is_header: IsHeader) -> Sheet:
    """Objects become arrays under a row of their keys."""
    rows = _values(text, path, problems, _decoder(unread_keys))
    remarks: list[str] = []
    if len(rows) == 1 and isinstance(rows[0][1], dict):
        rows = _unwrapped(rows[0][0], rows[0][1], path, is_header, remarks)
    elif len(rows) == 1 and _is_list_of_rows(rows[0][1]):
        rows = _numbered(rows[0][1])
    if rows and isinstance(rows[0][1], dict):
        rows = _objects_as_arrays([*_unnested(rows, is_header)], path, problems)
    return Sheet(rows, remarks=remarks)


def _decoder(unread_keys: Sequence[str]) -> json.JSONDecoder:
    def as_object(pairs: list[tuple[str, object]]) -> _Object:
        entry = dict(pairs)
        if len(entry) < len(pairs):
            raise ValueError(f"the key {Counter(key for key, _ in pairs).most_common(1)[0][0]!r} is given twice")
        for key in unread_keys:
            if key in entry:
                entry[key] = None  # the key stays, to be listed as not used
        return entry

    # Numbers stay as written, so that an option such as 1.50 is not changed. A bare NaN is pandas' empty cell.
    return json.JSONDecoder(
        parse_int=str,
        parse_float=str,
        parse_constant=lambda word: None if word == "NaN" else word,
        object_pairs_hook=as_object,
    )


def _values(text: str, path: Path, problems: list[str], decoder: json.JSONDecoder) -> list[Row]:
    """In JSON Lines, each bad line is a problem of its own. In any other JSON, all after a fault is lost."""
    filled = (line for line in re.finditer(r"[^\r\n]+", text) if line[0].strip())
    first = next((line for line in filled if _NO_TITLE.search(line[0])), None)
    if first is None:
        return []
    sample = [first[0], *(line[0] for line in islice(filled, _SAMPLE_LINES))]
    whole_lines = sum(bool(_WHOLE_VALUE.fullmatch(line)) for line in sample)
    is_list = re.compile(r"\s*\[\s*[\[{]").match(text, first.start())
    if len(sample) > 1 and 2 * whole_lines >= len(sample) and not is_list:
        return _json_lines(text, path, problems, decoder)
    try:
        return [*_values_in_turn(text, first.start(), decoder)]
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: not valid JSON ({error})") from error


def _values_in_turn(text: str, start: int, decoder: json.JSONDecoder) -> Iterator[Row]:
    number, counted = 1, 0
    while found := _NOT_SPACE.search(text, start):
        number += text.count("\n", counted, found.start())
        counted = found.start()
        value, start = decoder.raw_decode(text, found.start())
        if _is_list_of_rows(value) and (more := _NOT_SPACE.search(text, start)):
            raise json.JSONDecodeError("Extra data", text, more.start())
        yield f"line {number}", value


def _json_lines(text: str, path: Path, problems: list[str], decoder: json.JSONDecoder) -> list[Row]:
    rows: list[Row] = []
    for number, line in enumerate(lines(text, path), 1):
        is_title = not rows and not _NO_TITLE.search(line)
        if line.strip() and not is_title:
            try:
                rows.append((f"line {number}", decoder.decode(line.rstrip("\n"))))
            except json.JSONDecodeError as error:
                problems.append(f"line {number}: not valid JSON ({error.msg} at column {error.colno})")
            except ValueError as error:
                problems.append(f"line {number}: {error}")
            except RecursionError:
                problems.append(f"line {number}: nested too deeply")
    return rows


def _is_list_of_rows(value: object) -> bool:
    return isinstance(value, list) and bool(value) and isinstance(value[0], dict | list)


def _numbered(entries: Any) -> list[Row]:
    return [(f"entry {number}", entry) for number, entry in enumerate(entries, 1)]


def _unwrapped(place: str, document: _Object, path: Path, is_header: IsHeader, remarks: list[str]) -> list[Row]:
    """The entries of a file that is one object."""
    if is_header(tuple(document)):
        return _numbered(_from_columns(document)) or [(place, document)]
    lists = {key: value for key, value in document.items() if _is_list_of_rows(value)}
    fitting = [key for key, entries in lists.items() if is_header(tuple(map(str, entries[0])))]
    if len(fitting) > 1:
        raise InputError(
            f"{path}: each of its lists {', '.join(map(repr, fitting[:10]))} could be meant. Save each as a file of "
            "its own, or join them. Splits can share one list, with a key named split in each entry."
        )
    if fitting:
        if others := [key for key in lists if key not in fitting]:
            remarks.append(f"only the list {fitting[0]!r} is read, not {', '.join(map(repr, others[:10]))}.")
        marked = {"split": document["split"]} if isinstance(document.get("split"), str) else {}
        return _numbered(_under(marked, lists[fitting[0]]))
    if all(isinstance(value, dict) for value in document.values()):
        return [row for key, entry in document.items() for row in _keyed(key, entry)]
    if len(lists) == 1 and not _question_list(document):
        return _numbered(*lists.values())
    if len(lists) == len(document) > 1:
        return _numbered(entry for key, entries in lists.items() for entry in _under({"key": key}, entries))
    return [(place, document)]


def _from_columns(document: _Object) -> list[_Object]:
    """As pandas writes a table by default. Empty for any other object."""
    columns = [dict(enumerate(column)) if isinstance(column, list) else column for column in document.values()]
    if not all(isinstance(column, dict) and column.keys() == columns[0].keys() for column in columns):
        return []
    return [{name: column[label] for name, column in zip(document, columns, strict=True)} for label in columns[0]]


def _keyed(key: str, entry: _Object) -> list[Row]:
    """The key is a video's name if the entry lists questions, and otherwise a question's id."""
    place = f"entry {key!r}"
    if _question_list(entry):
        has_video = "video" in entry or "video_id" in entry
        return [(place, entry if has_video else {"video_id": key} | entry)]
    if entry and all(isinstance(value, list) for value in entry.values()):  # TempCompass lists them by dimension
        questions = (one for dim, listed in entry.items() for one in _under({"video_id": key, "dim": dim}, listed))
        return _within(place, questions)
    return [(place, {"id" if _ID_KEYS.isdisjoint(entry) else "key": key} | entry)]


def _question_list(entry: _Object) -> str:
    return next((key for key in _QUESTION_LISTS if isinstance(entry.get(key), list)), "")


def _unnested(rows: list[Row], is_header: IsHeader) -> Iterator[Row]:
    """An entry for a video gives a row for each of its questions."""
    for place, entry in rows:
        if isinstance(entry, dict) and (key := _question_list(entry)) and not is_header(tuple(entry)):
            metadata = entry["metadata"] if isinstance(entry.get("metadata"), dict) else {}
            shared = {name: value for name, value in (metadata | entry).items() if not isinstance(value, dict | list)}
            yield from _within(place, _under(shared, entry[key]))
        else:
            yield place, entry


def _under(shared: _Object, entries: list[object]) -> list[object]:
    return [shared | entry if isinstance(entry, dict) else entry for entry in entries]


def _within(place: str, questions: Iterable[object]) -> list[Row]:
    return [(f"{place}, question {number}", question) for number, question in enumerate(questions, 1)]


def _objects_as_arrays(rows: list[Row], path: Path, problems: list[str]) -> list[Row]:
    if not rows:
        raise InputError(f"{path}: has no questions")
    objects = [(place, row) for place, row in rows if isinstance(row, dict)]
    counts = Counter(key for _, row in objects for key in row)
    if len(counts) > MAX_KEYS:
        raise InputError(f"{path}: its objects have {len(counts):,} different keys, above the limit of {MAX_KEYS:,}")

    @cache
    def commoner_lookalikes(key: str) -> list[str]:
        stem = key.rstrip("0123456789")
        others = [other for other in counts if counts[other] > counts[key] and other.rstrip("0123456789") != stem]
        return get_close_matches(key, others, cutoff=0.85) if len(key) < 100 else []

    # A key that is left out means a blank, so one that is misspelt would blank an option.
    problems += [
        f"{place}: has the key {key!r}, where others have {meant!r}"
        for place, row in objects
        if len(row) < len(counts)
        for key in row
        for meant in commoner_lookalikes(key)
        if meant not in row
    ]
    arrays = [(place, [*map(row.get, counts)] if isinstance(row, dict) else None) for place, row in rows]
    return [(rows[0][0], list(counts)), *arrays]
