"""Result files in a folder. A record lists them, so that nobody else's files and no earlier results are lost."""

import hashlib
import json
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from qtgvqa.cache.atomic import replace_together, write_atomically
from qtgvqa.pipeline.common.console import say
from qtgvqa.pipeline.common.errors import InputError, listing

EARLIER = "earlier"
EVALUATION = "evaluation.json"  # the record of `eval`
_MARK = "qtgvqa_results"


@dataclass(frozen=True)
class ResultFiles:
    folder: Path
    record_name: str
    presumed_ours: Collection[str] = ()  # in a folder of our own, where releases that kept no record wrote them

    def existing(self) -> list[Path]:
        record = self.record()
        listed = [self.record_name, *record["files"]] if record else []
        names = dict.fromkeys([*listed, *self.presumed_ours])
        return [self.folder / name for name in names if (self.folder / name).is_file()]

    def require_room(self, names: Collection[str]) -> None:
        ours = self.existing()
        wanted = [self.folder / name for name in (self.record_name, *names)]
        if taken := [path.name for path in wanted if path.exists() and path not in ours]:
            raise InputError(
                f"{self.folder} holds files that these results would replace, and that qtgvqa has no record of "
                f"writing:{listing(taken)}\nMove them, or name another folder with --out (make: OUT=DIR)."
            )

    def write(self, contents: Mapping[str, bytes], origin: Mapping[str, Any], label: str) -> None:
        """`origin` says what the results are of, and `label` names their folder if they are ever set aside."""
        self.require_room(contents)
        record = {_MARK: 1, "label": label, **origin, "files": list(contents)}
        # The record comes first, so that after a kill it still covers whatever is there.
        self._replace({self.record_name: json_bytes(record), **contents})

    def set_aside(self) -> None:
        self._replace({})

    def _replace(self, new: Mapping[str, bytes]) -> None:
        old = {path.name: path.read_bytes() for path in self.existing()}
        if old == new:
            return
        if old.items() <= new.items():  # nothing, or the part that a stopped job wrote
            replace_together({self.folder / name: content for name, content in new.items()})
            return
        home = self._home_of(old)
        home.mkdir(parents=True, exist_ok=True)
        replace_together({home / name: content for name, content in old.items()})
        # Old files go in reverse, so that their record is the last to go.
        replace_together({self.folder / name: new.get(name) for name in (*new, *reversed(old))})
        say(f"The results that were in {self.folder} are now in {home}.")

    def _home_of(self, files: Mapping[str, bytes]) -> Path:
        label = re.sub(r"[^\w-]+", "-", str(self.record().get("label", "results")))[:60]
        digest = hashlib.sha256(b"".join(files[name] for name in sorted(files))).hexdigest()
        return self.folder / EARLIER / f"{label}-{digest[:12]}"

    def record(self) -> dict[str, Any]:
        """Empty if there is none, or if the file is someone else's."""
        try:
            record = json.loads((self.folder / self.record_name).read_bytes())
            is_ours = record[_MARK] and all(Path(name).name == name for name in record["files"])
        except (FileNotFoundError, KeyError, TypeError, ValueError):
            return {}
        return record if is_ours else {}


def json_bytes(value: object) -> bytes:
    return (json.dumps(value, indent=2, allow_nan=False) + "\n").encode()


def write_json(path: Path, value: object) -> None:
    write_atomically(path, json_bytes(value))
