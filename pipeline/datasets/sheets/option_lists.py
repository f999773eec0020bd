"""A question's options from one cell or from its own text, and without the letters that a quiz puts before them."""

import ast
import json
import re
from collections.abc import Sequence
from contextlib import suppress

from qtgvqa.pipeline.datasets.sheets.columns import Options

# Python's lists and tuples, and NumPy's arrays. literal_eval cannot read these whole: it would join ['a' 'b'] into one.
_LIST = re.compile(r"(?:array\()?[\[(](.*?)[\])](?:,\s*dtype=[^()]+\)|\))?", re.DOTALL)
_QUOTED = r"""[uU]?(?:'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+")"""
_BARE = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?|nan|NaN|<NA>|None|True|False"
_ITEM = re.compile(rf"(?:np\.\w+\()?({_QUOTED}|{_BARE})\)?(\s*,\s*|\s+|$)")
_LETTERED = re.compile(r"\(?([A-Za-z])(?:\)|[.:](?![A-Za-z]\.))\s*(\S.*)")  # but not "A.M."
_LABELLED = re.compile(r"(?:\(?([A-Z])[.:)]|(?:Option|Sentence|Caption) ([A-Z1-9])[.:])\s*(.*)")


def split_options(cell: str) -> list[str]:
    """Raises ValueError with the cause."""
    if items := _json_list(cell) or _python_list(cell):
        return items
    if "|" not in cell:
        raise ValueError('is neither separated by bars, as in red|blue, nor a list of texts, as in ["red", "blue"]')
    return cell.split("|")


def _json_list(cell: str) -> list[str]:
    if cell.startswith("["):
        with suppress(ValueError, RecursionError):
            items = json.loads(cell, parse_int=str, parse_float=str, parse_constant=str)
            if all(item is None or isinstance(item, str) for item in items):
                return [item or "" for item in items]
    return []


def _python_list(cell: str) -> list[str]:
    if not (whole := _LIST.fullmatch(cell)):
        return []
    rest = whole[1].strip()
    items = []
    separators = []
    while rest:
        if not (item := _ITEM.match(rest)):
            return []
        items.append(item[1])
        separators.append(item[2].strip())
        rest = rest[item.end() :]
    if len(set(separators[:-1])) > 1:
        raise ValueError("is a list with a comma missing between two of its items")
    try:
        return [*map(_item_text, items)]
    except SyntaxError as error:
        raise ValueError(f"is a list with a malformed text ({error.msg})") from error


def _item_text(item: str) -> str:
    if item == "None":
        return ""
    return ast.literal_eval(item) if item.endswith(("'", '"')) else item


def split_letter(text: str) -> tuple[int | None, str]:
    """From "B. White", the index 1 and "White"."""
    match = _LETTERED.fullmatch(text)
    return (ord(match[1].lower()) - ord("a"), match[2]) if match else (None, text)


def without_letters(rows: Sequence[Options]) -> list[Options]:
    """Only if most rows have them: in a few, "A. Smith" and "B. Jones" are names."""
    bare = [*map(_unlettered, rows)]
    lettered = sum(after != before for after, before in zip(bare, rows, strict=True))
    return bare if 2 * lettered > len(rows) else list(rows)


def _unlettered(options: Options) -> Options:
    texts = []
    for at, option in enumerate(options):
        index, text = split_letter(option)
        if option and index != at:
            return options
        texts.append(text)
    return tuple(texts)


def split_label(line: str) -> tuple[int | None, str]:
    """From "(B) White", "Caption B: White" or "Option 2: White", the index 1 and "White"."""
    if not (match := _LABELLED.fullmatch(line.strip())):
        return None, line
    label = match[1] or match[2]
    return (int(label) - 1 if label.isdigit() else ord(label) - ord("A")), match[3]


def split_question(cell: str) -> tuple[str, list[str]]:
    """The question, and the options on its last lines. There are none unless their labels run in order from A."""
    lines = [line for line in cell.splitlines() if line.strip()]
    labelled = [*map(split_label, lines)]
    indices = [index for index, _ in labelled]
    first = indices.index(0) if 0 in indices else len(lines)
    if indices[first:] != list(range(len(lines) - first)):
        return cell, []
    return " ".join(lines[:first]), [text for _, text in labelled[first:]]
