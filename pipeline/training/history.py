"""Each epoch's figures, as JSON Lines and for TensorBoard."""

import json
from collections.abc import Iterator, Mapping
from typing import Any, Self

from torch.utils.tensorboard import SummaryWriter

from qtgvqa.cache.atomic import write_atomically
from qtgvqa.pipeline.training.run_folder import Epoch, RunFolder


class HistoryWriter:
    """Starts both records afresh from the checkpoint's epochs, so that a resumed run lists each epoch once."""

    def __init__(self, run: RunFolder, epochs: list[Epoch]) -> None:
        self._path, self._lines = run.history, list[str]()
        for events in run.tensorboard.glob("events.out.tfevents.*"):
            events.unlink()
        self._board = SummaryWriter(str(run.tensorboard.absolute()))
        self.add(*epochs)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._board.close()

    def add(self, *epochs: Epoch) -> None:
        for epoch in epochs:
            self._lines.append(json.dumps(epoch) + "\n")
            for tag, value in _scalars({split: epoch[split] for split in ("train", "val") if epoch[split]}):
                self._board.add_scalar(tag, value, epoch["epoch"])
        self._board.flush()
        write_atomically(self._path, "".join(self._lines).encode())


def _scalars(tree: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, float]]:
    for name, value in tree.items():
        if isinstance(value, Mapping):
            yield from _scalars(value, f"{prefix}{name}/")
        elif name not in ("count", "chance"):
            yield prefix + name, value
