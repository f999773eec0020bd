"""Each epoch's figures, as JSON Lines and for TensorBoard."""

import io
import json
import time
from collections.abc import Iterator, Mapping
from typing import Any

from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.plugins.hparams.summary_v2 import hparams_pb
from tensorboard.summary.writer.record_writer import RecordWriter

from qtgvqa.cache.atomic import write_atomically
from qtgvqa.pipeline.runs.folder import Epoch, RunFolder


class HistoryWriter:
    """Starts both records afresh from the checkpoint's epochs, so that a resumed run lists each epoch once."""

    def __init__(self, run: RunFolder, epochs: list[Epoch], settings: Mapping[str, Any]) -> None:
        self._path = run.history
        self._lines: list[str] = []
        run.tensorboard.mkdir(exist_ok=True)
        for events in run.tensorboard.glob("events.out.tfevents.*"):
            events.unlink()
        self._events = run.tensorboard / f"events.out.tfevents.{time.time_ns()}"
        now = time.time()
        hyperparameters = hparams_pb(settings, trial_id=str(run.path))
        self._append_events(
            [Event(wall_time=now, file_version="brain.Event:2"), Event(wall_time=now, summary=hyperparameters)]
        )
        self.add(*epochs)

    def add(self, *epochs: Epoch) -> None:
        self._lines += [json.dumps(epoch) + "\n" for epoch in epochs]
        self._append_events([Event(wall_time=time.time(), step=e["epoch"], summary=_summary(e)) for e in epochs])
        write_atomically(self._path, "".join(self._lines).encode())

    def _append_events(self, events: list[Event]) -> None:
        # SummaryWriter would do this in a thread, where a full disk ends in a traceback.
        records = io.BytesIO()
        for event in events:
            RecordWriter(records).write(event.SerializeToString())
        try:
            with self._events.open("ab") as file:
                file.write(records.getvalue())
        except OSError as error:
            raise OSError(error.errno, error.strerror, str(self._events)) from error


def _summary(epoch: Epoch) -> Summary:
    scalars = _scalars({split: epoch[split] for split in ("train", "val") if epoch[split]})
    return Summary(value=[Summary.Value(tag=tag, simple_value=value) for tag, value in scalars])


def _scalars(tree: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, float]]:
    for name, value in tree.items():
        if isinstance(value, Mapping):
            yield from _scalars(value, f"{prefix}{name}/")
        elif name not in ("count", "chance"):
            yield prefix + name, value
