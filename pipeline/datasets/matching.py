"""Reads predictions in any format, and finds the question of each."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path

from qtgvqa.pipeline.common.console import say
from qtgvqa.pipeline.common.csv_text import as_cell
from qtgvqa.pipeline.common.errors import InputError
from qtgvqa.pipeline.datasets.annotations import Annotations
from qtgvqa.pipeline.datasets.predictions import KEY, KEYS_SUFFIX, PREDICTION_COLUMNS, question_key
from qtgvqa.pipeline.datasets.question import Question
from qtgvqa.pipeline.datasets.sheets.answers import LETTER
from qtgvqa.pipeline.datasets.sheets.opening import read_table
from qtgvqa.pipeline.datasets.sheets.split_column import Split
from qtgvqa.pipeline.datasets.sheets.table import Table, whole_number
from qtgvqa.pipeline.datasets.submissions import PREDICTION_NAMES, STATED_ANSWER, read_submission

_ID_NAMES = "record_id|question_id|id|q_uid"
_MOST_LISTED = 20  # of one kind of problem; more have one cause, and get one line
_SPLITS_TO_SCORE: tuple[Split, ...] = ("test", "val", "train")


def read_predictions(path: Path, annotations: Annotations, skip_missing: bool = False) -> dict[str, int]:
    """By record id. Every question needs exactly one, since scoring a part would change the numbers.

    Of a file with several splits, that holds for the one that the predictions are for, or else for the test rows.
    """
    table = read_submission(path, annotations) or _with_keys_from_beside(_read_rows(path))
    if not annotations.has_ids and not table.has_values(KEY):
        say(
            f"{annotations.path} has no ids, and {path} no {KEY}, so they are matched by row number. "
            "That is right only if no row was moved, added or deleted since the predictions were made."
        )
    if annotations.split or len(annotations.splits) < 2:
        return _match(table, annotations, annotations.questions, skip_missing)
    if part := _only_split_predicted(table, annotations):
        return _match(table, part, part.questions, skip_missing)
    if "test" not in annotations.splits:
        raise InputError(f"{path}: predicts both train and val rows of {annotations.path}. Keep those of one split.")
    tested = annotations.for_split("test").questions
    chosen = _match(table, annotations, tested, skip_missing)
    say(f"{path} has predictions for several splits. Only those for the test rows are scored.")
    return {question.record_id: chosen[question.record_id] for question in tested if question.record_id in chosen}


def _read_rows(path: Path) -> Table:
    """Under the names of predictions.csv, whichever of the usual ones the file has."""
    header = (_ID_NAMES, PREDICTION_NAMES)
    table = read_table(path, header)
    for name, names in zip(PREDICTION_COLUMNS, header, strict=True):
        found = table.columns_like(name) or table.columns_like(names)
        if len(found) > 1:
            spellings = " and ".join(table.spellings[column] for column in found)
            raise InputError(f"{path}: the columns {spellings} could each be meant. Rename one to {name}.")
        table.roles[name] = found
        table.add_column(name, table.column(found[0]))
    return table


def _with_keys_from_beside(table: Table) -> Table:
    """The keys file repeats the predictions, which shows whether it belongs to these."""
    path = table.path.with_name(table.path.stem + KEYS_SUFFIX)
    if KEY in table.columns or not path.is_file():
        return table
    beside = read_table(path, (*PREDICTION_COLUMNS, KEY))
    beside.raise_problems()
    keys = {(row["record_id"], row["predicted_answer"]): row[KEY] for _, row in beside.rows}
    pairs = [(row["record_id"], row["predicted_answer"]) for _, row in table.rows]
    if not keys.keys() >= set(pairs):
        say(f"{path} is of other predictions than {table.path}, and is not used.")
        return table
    for (_, row), pair in zip(table.rows, pairs, strict=True):
        row[KEY] = keys[pair]
    return table


def _only_split_predicted(table: Table, annotations: Annotations) -> Annotations | None:
    def known(file: Annotations) -> int:
        if not table.has_values(KEY):
            return sum(question is not None for question in _named_questions(table, file))
        keys = set(map(question_key, file.questions))
        return sum(key.lower() in keys for key in table.column(KEY))

    parts = (annotations.for_split(split) for split in _SPLITS_TO_SCORE if split in annotations.splits)
    in_all = known(annotations)
    return next((part for part in parts if known(part) == in_all), None)


def _named_questions(table: Table, annotations: Annotations) -> list[Question | None]:
    """For each row, the question that has its id."""
    questions = {question.record_id: question for question in annotations.questions}
    questions |= {as_cell(record_id): question for record_id, question in questions.items()}
    # pandas may have written the ids as 7.0 in either file.
    by_number = _by_whole_number(annotations.questions)
    return [questions.get(cell) or by_number.get(whole_number(cell)) for cell in table.column("record_id")]


def _match(table: Table, annotations: Annotations, needed: Sequence[Question], skip_missing: bool) -> dict[str, int]:
    predicted = _named_questions(table, annotations)
    if table.has_values(KEY):
        predicted = _follow_keys(table, annotations, predicted)
        table.raise_problems()
    if len(predicted) > _MOST_LISTED and not any(predicted):
        raise InputError(
            f"{table.path}: none of its ids, such as {table.rows[0][1]['record_id']!r}, is in {annotations.path}, "
            f"whose ids are like {annotations.questions[0].record_id!r}"
        )
    are_letters = _are_letters(table, predicted)
    places: dict[str, str] = {}
    chosen: dict[str, int] = {}
    for (place, row), question in zip(table.rows, predicted, strict=True):
        cell = row["predicted_answer"]
        index = _letter_index(cell) if are_letters else whole_number(cell)
        if question is None:
            table.problems.append(f"{place}: record_id {row['record_id']!r} is not in {annotations.path}")
            continue
        first = places.setdefault(question.record_id, place)
        stated = row.get(STATED_ANSWER)
        if first != place:
            table.problems.append(f"{place}: record_id {question.record_id!r} is already predicted in {first}")
        elif index is None or not 0 <= index < len(question.options):
            last = len(question.options) - 1
            span = f"a letter from A to {chr(ord('A') + last)}" if are_letters else f"an index from 0 to {last}"
            table.problems.append(f"{place}: predicted_answer {cell!r} is not {span}")
        elif stated and whole_number(stated) != question.answer:
            # NExT-QA's scorer would trust it, and give another figure.
            table.problems.append(
                f"{place}: the answer is {stated} here, but {question.answer} in {annotations.path}, {question.place}"
            )
        else:
            chosen[question.record_id] = index
    missing = [question for question in needed if question.record_id not in places]
    if not skip_missing or len(missing) == len(needed):
        table.problems += [f"no prediction for record_id {question.record_id!r}" for question in missing]
    table.raise_problems()
    return chosen


def _letter_index(cell: str) -> int | None:
    return LETTER.find(cell, ())


def _are_letters(table: Table, predicted: Sequence[Question | None]) -> bool:
    """One reading holds for the file, since a 2 among letters is more likely an option's text than its index."""
    cells = table.column("predicted_answer")
    letters = sum(_letter_index(cell) is not None for cell in cells)
    numbers = sum(whole_number(cell) is not None for cell in cells)
    if len(cells) > _MOST_LISTED and not (letters or numbers):
        raise InputError(f"{table.path}: its predictions, such as {cells[0]!r}, are neither letters nor indices from 0")
    if letters <= numbers:
        return False
    pairs = [(cell, question.options) for cell, question in zip(cells, predicted, strict=True) if question]
    are_texts = all(cell in options for cell, options in pairs)
    if are_texts and any(options.index(cell) != _letter_index(cell) for cell, options in pairs):
        raise InputError(
            f"{table.path}: its predictions may be letters or the options' own texts. Give indices from 0."
        )
    return True


def _by_whole_number(questions: Sequence[Question]) -> dict[int | None, Question]:
    """Only the numbers that a single id stands for."""
    numbers = [whole_number(question.record_id) for question in questions]
    counts = Counter(numbers)
    return {n: question for n, question in zip(numbers, questions, strict=True) if n is not None and counts[n] == 1}


def _follow_keys(table: Table, annotations: Annotations, predicted: Sequence[Question | None]) -> list[Question | None]:
    """Each row's question, given the one that its id names. A row without one goes into the table's problems."""
    keys = [key.lower() for key in table.column(KEY)]
    if all(question and question_key(question) == key for question, key in zip(predicted, keys, strict=True)):
        return list(predicted)
    questions: dict[str, list[Question]] = defaultdict(list)
    for question in annotations.questions:
        questions[question_key(question)].append(question)
    rows: dict[str, list[int]] = defaultdict(list)
    for at, key in enumerate(keys):
        rows[key].append(at)

    followed: list[Question | None] = [None] * len(keys)
    for key, positions in rows.items():
        for at, question in zip(positions, questions[key], strict=False):
            followed[at] = question
        table.problems += _key_problems(annotations, [table.rows[at] for at in positions], questions[key])
    return followed


def _key_problems(
    annotations: Annotations, rows: list[tuple[str, dict[str, str]]], questions: list[Question]
) -> list[str]:
    """Of the predictions and the questions that share a key."""
    if not questions:
        return [
            f"{place}: the question that had record_id {row['record_id']!r} is no longer in {annotations.path} with "
            "the same video, text and options in the same order. Undo the edit, or run eval again"
            for place, row in rows
        ]
    if len(rows) > len(questions):
        return [f"{place}: its question is already predicted in {rows[0][0]}" for place, _ in rows[len(questions) :]]
    choices = {(whole_number(row["predicted_answer"]), _letter_index(row["predicted_answer"])) for _, row in rows}
    if len(choices) > 1 and len({(question.answer, question.type) for question in questions}) > 1:
        places = " and ".join(question.place for question in questions)
        return [
            f"{rows[0][0]}: {places} of {annotations.path} ask the same and were predicted differently. Rows have "
            "moved since, so it is unknown which prediction is whose. Run eval again"
        ]
    return []
