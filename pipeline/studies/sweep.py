"""Trains every combination of some settings, and ranks them on validation data. It never reads a test answer."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from math import prod
from pathlib import Path
from statistics import mean, stdev
from typing import Any, NamedTuple

import click

from qtgvqa.cache import FeatureCache
from qtgvqa.features.digests import source_sha256
from qtgvqa.pipeline.calls import TrainCall
from qtgvqa.pipeline.common.csv_text import csv_bytes
from qtgvqa.pipeline.common.errors import InputError, WorkFailedError, listing
from qtgvqa.pipeline.common.hardware import choose_device
from qtgvqa.pipeline.config import Config, make_config
from qtgvqa.pipeline.datasets.question import Question
from qtgvqa.pipeline.reports.table import aligned
from qtgvqa.pipeline.runs.finished import open_finished
from qtgvqa.pipeline.runs.folder import RunFolder
from qtgvqa.pipeline.runs.results import ResultFiles
from qtgvqa.pipeline.runs.sameness import require_same_input
from qtgvqa.pipeline.scoring.metrics import SUMMARY_NAMES, Metrics, compute_metrics
from qtgvqa.pipeline.scoring.scores import untrained_scores
from qtgvqa.pipeline.studies.failures import last_failure, recording_failure, run_each
from qtgvqa.pipeline.studies.plan import slug
from qtgvqa.pipeline.train import train
from qtgvqa.pipeline.training.epochs import best_epoch
from qtgvqa.pipeline.training.fine_tuning import open_earlier
from qtgvqa.pipeline.training.material import read_material

MAX_RUNS = 1000
_DECIDE_THE_VALIDATION = ("val_share", "val_unit", "val_seed", "only_type", "score_blanks")
_RANKING, _BEST = "sweep.csv", "best.toml"


class Trial(NamedTuple):
    name: str  # COMBINATION/seed-N
    config: Config
    folder: RunFolder

    @property
    def is_finished(self) -> bool:
        return self.folder.has_finished(self.config.training.epochs) and self.folder.inference.exists()

    @property
    def best(self) -> dict[str, Any]:
        return best_epoch(self.folder.read_history(), self.config.training.late_margin)


@dataclass(frozen=True)
class SweepCall:
    training: TrainCall  # what all runs share, with the sweep's folder for its run
    settings: Mapping[str, Any]
    grid: Mapping[str, Sequence[object]]  # it may list seeds, over which each combination is averaged
    only: str | None = None  # the name of the one run to do
    report_only: bool = False

    def __call__(self) -> None:
        sweep = Sweep(self)
        if self.only:
            sweep.train(next(trial for trial in sweep.trials if trial.name == self.only))
            return
        if not self.report_only:
            run_each({trial.name: partial(sweep.train, trial) for trial in sweep.pending()})
        ranking, failures = sweep.rank()
        click.echo(ranking)
        if failures:
            raise WorkFailedError(f"the ranking lacks {len(failures):,} of the runs:{listing(failures)}")


class Sweep:
    """Building one checks the settings and the data of every run, before any of them starts."""

    def __init__(self, call: SweepCall) -> None:
        self._call = call
        self._shared = shared = call.training
        self._out = shared.run
        self._keys = [key for key in call.grid if key != "seed"]
        self.trials = self._plan()
        self._files = ResultFiles(self._out, "sweep.json")
        self._files.require_room([_RANKING, _BEST])
        first = self.trials[0]
        # As for a new run. Those that exist are checked below.
        material = read_material(
            shared.annotations, first.config, first.folder, shared.val, shared.test, shared.columns, overwrite=True
        )
        self._cache = FeatureCache(shared.cache)
        self._validation: list[Question] = material.divide(self._cache, shared.skip_missing).val
        if not self._validation:
            raise InputError(
                "a sweep ranks on validation questions, and there are none. Raise val_share, or give --val."
            )
        for trial in self.trials:
            require_same_input(trial.folder, trial.config, material.files, "Give this sweep another --out.")
            if shared.init_from:
                open_earlier(shared.init_from, trial.folder.path, trial.config)

    def _plan(self) -> list[Trial]:
        grid = self._call.grid
        if not self._keys:
            raise InputError("give at least one setting several values, as in --set learning_rate=1e-3,3e-4")
        if barred := [key for key in grid if key in _DECIDE_THE_VALIDATION]:
            raise InputError(f"{barred[0]} changes the validation questions, so its values cannot be ranked on them")
        if (count := prod(map(len, grid.values()))) > MAX_RUNS:
            raise InputError(f"this grid has {count:,} runs, above the limit of {MAX_RUNS:,}")
        trials = {}
        for values in product(*grid.values()):
            config = make_config({**self._call.settings, **dict(zip(grid, values, strict=True))})
            combination = ",".join(f"{key}={_in_a_name(value)}" for key, value in self._values(config).items())
            name = f"{combination}/seed-{config.training.seed}"
            trials[name] = Trial(name, config, RunFolder(self._out / "runs" / name))
        return list(trials.values())

    def _values(self, config: Config) -> dict[str, Any]:
        return {key: config.as_flat_dict()[key] for key in sorted(self._keys)}

    def pending(self) -> list[Trial]:
        return [trial for trial in self.trials if not trial.is_finished]

    def train(self, trial: Trial) -> None:
        call = replace(self._shared, run=trial.folder.path, config=trial.config)
        with recording_failure(trial.folder):
            train(**vars(call), shows_overview=False)

    def rank(self) -> tuple[str, list[str]]:
        """The table, and the runs that it lacks. A combination counts once all of its seeds have finished."""
        pending = self.pending()
        failures = [f"{trial.name}: {last_failure(trial.folder) or 'it has not finished'}" for trial in pending]
        incomplete = {trial.folder.path.parent for trial in pending}
        combinations: dict[Path, list[Trial]] = {}
        for trial in self.trials:
            if trial.folder.path.parent not in incomplete:
                combinations.setdefault(trial.folder.path.parent, []).append(trial)
        if not combinations:
            raise WorkFailedError(f"no combination has finished:{listing(failures)}")
        self._require_same_data([trial for trials in combinations.values() for trial in trials])
        ranked = sorted(combinations.values(), key=lambda trials: (-_mean(trials, "avg_acc"), _mean(trials, "loss")))

        header = ["rank", *sorted(self._keys), *SUMMARY_NAMES, "avg_acc_sd", "seeds", "best_epochs", "folder"]
        rows = [
            [
                rank,
                *self._values(trials[0].config).values(),
                *(_mean(trials, key) for key in SUMMARY_NAMES),
                stdev(trial.best["val"]["avg_acc"] for trial in trials) if len(trials) > 1 else "",
                len(trials),
                " ".join(str(trial.best["epoch"]) for trial in trials),
                str(trials[0].folder.path.parent),
            ]
            for rank, trials in enumerate(ranked, 1)
        ]
        winner = ranked[0][0]
        settings = winner.config.as_flat_dict()
        if self._shared.init_from:
            settings["init_from"] = str(self._shared.init_from)
        toml = "".join(f"{key} = {json.dumps(value, ensure_ascii=False)}\n" for key, value in settings.items())
        self._files.write({_RANKING: csv_bytes([header, *rows]), _BEST: toml.encode()}, {}, label="sweep")
        lines = [
            *self._table(ranked),
            f"\nThese are accuracies on the {len(self._validation):,} validation questions. The best of many is "
            "flattered by luck, so report its test figure.",
            f"Best run:  {winner.folder.path}",
            f"Settings:  {self._out / _BEST}",
            f"Ranking:   {self._out / _RANKING}",
        ]
        return "\n".join(lines), failures

    def _table(self, ranked: Sequence[Sequence[Trial]]) -> list[str]:
        rows = [["Rank", *sorted(self._keys), *SUMMARY_NAMES.values(), "Best epoch"]]
        for rank, trials in enumerate(ranked, 1):
            figures = [f"{_mean(trials, key):.1f}" for key in SUMMARY_NAMES]
            if len(trials) > 1:
                figures[0] += f" \N{PLUS-MINUS SIGN} {stdev(trial.best['val']['avg_acc'] for trial in trials):.1f}"
            epochs = ", ".join(str(trial.best["epoch"]) for trial in trials)
            rows.append([str(rank), *map(str, self._values(trials[0].config).values()), *figures, epochs])
        untrained = self._untrained()
        rows.append(
            ["Untrained CLIP", *[""] * len(self._keys), *(f"{untrained[key]:.1f}" for key in SUMMARY_NAMES), ""]
        )
        return aligned(rows)

    def _untrained(self) -> Metrics:
        scores = untrained_scores(self._validation, self._cache, choose_device("cpu"))
        return compute_metrics(self._validation, scores.argmax(1).tolist())

    def _require_same_data(self, trials: Sequence[Trial]) -> None:
        """Finished runs are not opened again, and the cache may have changed since."""
        footage = {question.video: question.footage for question in self._validation}
        init_from = self._shared.init_from
        start_sha256 = source_sha256(open_finished(init_from).best) if init_from else None
        first = trials[0].folder.read_inputs()
        for trial in trials:
            manifest, used = trial.folder.read_manifest(), trial.folder.read_inputs()
            has_same_start = manifest.start_sha256 == start_sha256
            has_same_data = used == first and footage.items() <= used.videos.items()
            if not (has_same_start and has_same_data and manifest.cache.fingerprint == self._cache.fingerprint):
                raise InputError(
                    f"{trial.folder.path} was trained on other features, or from other weights. Use another --out."
                )


def _mean(trials: Sequence[Trial], key: str) -> float:
    return mean(trial.best["val"][key] for trial in trials)


def _in_a_name(value: object) -> str:
    return slug(value) if isinstance(value, str) and not value.replace("-", "").isalnum() else str(value)
