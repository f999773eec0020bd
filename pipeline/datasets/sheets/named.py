"""The columns that a user names with --column ROLE=NAME."""

from collections.abc import Mapping

from qtgvqa.pipeline.common.errors import InputError
from qtgvqa.pipeline.datasets.sheets.roles import ROLES, STATED_ANSWERS, plain_role
from qtgvqa.pipeline.datasets.sheets.table import Table, column_list, column_name, squashed

NamedColumns = Mapping[str, str]  # the user's own choice of a column for a role

_ROLES_OF_SEVERAL = ("options", "id")


def with_usual(columns: NamedColumns, usual: NamedColumns) -> dict[str, str]:
    """The usual ones fill the roles that are left."""
    _check_roles(columns)
    _check_roles(usual)
    taken = set(map(plain_role, columns))
    return {role: name for role, name in usual.items() if plain_role(role) not in taken} | dict(columns)


def _check_roles(columns: NamedColumns) -> None:
    known = ROLES + STATED_ANSWERS
    for role, name in columns.items():
        if role not in known:
            raise InputError(f"--column {role}={name}: there is no such role. The roles are {', '.join(known)}.")
    answers = [role for role in columns if plain_role(role) == "answer"]
    if len(answers) > 1:
        raise InputError(f"--column names the answer twice, as {' and '.join(answers)}. Keep one.")


def header_names(text: str) -> list[str]:
    """What a header may know the named column by, or the first of several."""
    names = (column_name(name).replace("|", "_") for name in (text.partition(",")[0], text))
    return list(filter(squashed, names))


def name_columns(table: Table, wanted: NamedColumns, required: NamedColumns) -> dict[str, str]:
    """Gives the table those that it has, and returns them."""
    for role, text in wanted.items():
        is_list = role in _ROLES_OF_SEVERAL and not _column_named(table, text, exactly=True)
        parts = [part.strip() for part in text.split(",")] if is_list else [text]
        names = [_column_named(table, part) for part in parts]
        if all(names):
            if len(set(names)) < len(names):
                raise InputError(f"--column {role}={text} names one column twice.")
            table.named[role] = names
        elif role in required:
            raise InputError(
                f"{table.path}: has no column {parts[names.index('')]!r}, which --column {role}={text} names. "
                f"Its columns are {column_list(table.spellings.values())}."
            )
    return {role: wanted[role] for role in table.named}


def _column_named(table: Table, text: str, *, exactly: bool = False) -> str:
    """The exact spelling goes first, since Video-MME has both video_id and videoID. "" if there is none."""
    name = column_name(text)
    if name in table.columns:
        return name
    alike = [column for column in table.columns if squashed(column) == squashed(name)]
    return alike[0] if len(alike) == 1 and not exactly else ""
