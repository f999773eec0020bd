"""A study from its plan to its documents."""

import traceback
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from qtgvqa.cache import CacheError, FeatureCache
from qtgvqa.cache.atomic import replace_together
from qtgvqa.features.errors import WeightsError
from qtgvqa.pipeline.config import Config, make_config
from qtgvqa.pipeline.datasets.annotations import read_all_annotations
from qtgvqa.pipeline.datasets.types import SUTD_TYPES
from qtgvqa.pipeline.errors import InputError, WorkFailedError
from qtgvqa.pipeline.metrics import type_names
from qtgvqa.pipeline.progress import say
from qtgvqa.pipeline.studies import documents, figures
from qtgvqa.pipeline.studies.plan import Variant, plan_study
from qtgvqa.pipeline.studies.runs import Inputs, Result, Run
from qtgvqa.pipeline.studies.summary import Summary, summarise
from qtgvqa.pipeline.training.coverage import covered
from qtgvqa.pipeline.training.overview import overview
from qtgvqa.pipeline.training.provenance import code_caveats, code_version

_SUTD_TEST_QUESTIONS = 6075
_SET_BY_THE_STUDY = ("model", "seed", "only_type", "type_guidance")


@dataclass(frozen=True)
class StudyReport:
    tables: list[Summary]
    markdown: str
    page: Path
    failures: dict[str, str]  # a run's name, and the cause


class Study:
    """Building one checks the settings and the data of every run, before any of them starts."""

    def __init__(
        self,
        name: str,
        inputs: Inputs,
        out: Path,
        seeds: int = 3,
        models: Sequence[str] = (),
        settings: Mapping[str, Any] | None = None,
    ) -> None:
        """A key of `settings` holds for every model that has it or, written MODEL.KEY, for one."""
        self.name, self.inputs, self.out, self.settings = name, inputs, out, dict(settings or {})
        files = read_all_annotations(filter(None, (inputs.train, inputs.test, inputs.val)))
        cache = FeatureCache(inputs.cache)
        for file in files:
            file.require_answers("a study")
        self._training, self._test = (covered(file, cache, (), inputs.skip_missing) for file in files[:2])
        self._fingerprint = cache.fingerprint
        self.tables = plan_study(name, models, type_names(self._training.questions))
        variants = {variant.name: variant for table in self.tables for variant in table.variants}
        _require_known(self.settings, list(variants.values()))
        shards = [shard.path.name.partition(".")[0] for shard in cache.shards]
        identity = [file.sha256 for file in files], shards
        self.runs = {
            key: [Run(out, key, _configure(variant, seed, self.settings), identity) for seed in range(seeds)]
            for key, variant in variants.items()
        }
        for run in self.all_runs:
            run.require_same_settings()
        reads = {field for run in self.all_runs for field in run.config.model_class.reads}
        for file in files:
            covered(file, cache, sorted(reads), inputs.skip_missing)

    @property
    def all_runs(self) -> list[Run]:
        """Seed by seed, so that half a study already has every row."""
        return [run for runs in zip(*self.runs.values(), strict=True) for run in runs]

    def pending(self) -> list[Run]:
        return [run for run in self.all_runs if not run.result()]

    def run(self) -> StudyReport:
        """A run that fails is named in the report, and the others go on."""
        pending = self.pending()
        say(f"{len(self.all_runs) - len(pending):,} of the study's {len(self.all_runs):,} runs are done.")
        if pending:
            say(overview({"train": self._training.questions, "test": self._test.questions}))
        for number, run in enumerate(pending, 1):
            say(f"Run {number} of {len(pending)}: {run.name}")
            try:
                run.execute(self.inputs)
            except (CacheError, InputError, OSError, WeightsError, WorkFailedError) as error:
                say(f"{run.name} failed: {error}")
            except Exception:
                say(f"{run.name} failed: {traceback.format_exc()}")
        return self.report()

    def report(self) -> StudyReport:
        """Writes the tables and figures of the runs that have finished."""
        found = {run.name: run.result() for run in self.all_runs}
        results = {key: [result for run in runs if (result := found[run.name])] for key, runs in self.runs.items()}
        failures = {run.name: run.failure() for run in self.all_runs if not found[run.name]}
        summaries = [summarise(table, results, self._test.questions, self._is_sutd()) for table in self.tables]
        notes = _caveats([(run, result) for run in self.all_runs if (result := found[run.name])])
        notes += [f"{name} is left out: {cause}" for name, cause in failures.items()]
        charts = figures.draw(summaries, results)
        title = f"{self.name.capitalize()} on {self._test.path.name}"
        texts = {
            "md": documents.as_markdown(summaries, notes),
            "tex": documents.as_latex(summaries, notes),
            "csv": documents.as_csv(summaries),
            "html": documents.as_html(title, summaries, notes, charts, self._facts()),
        }
        contents: dict[Path, bytes | None] = {
            self.out / f"{self.name}.{end}": text.encode(errors="replace") for end, text in texts.items()
        }
        for key in figures.KEYS:
            drawn = next((chart.files for chart in charts if chart.key == key), {})
            contents |= {self.out / f"{self.name}-{key}.{end}": drawn.get(end) for end in ("pdf", "png")}
        self.out.mkdir(parents=True, exist_ok=True)
        replace_together(contents)
        return StudyReport(summaries, texts["md"], self.out / f"{self.name}.html", failures)

    def _is_sutd(self) -> bool:
        test = self._test
        is_whole = len(test.questions) + len(test.skipped) == _SUTD_TEST_QUESTIONS
        return (
            self._training.is_sutd_training_set and is_whole and {q.type for q in test.questions} == SUTD_TYPES.keys()
        )

    def _facts(self) -> dict[str, str]:
        def listed(values: Mapping[str, object]) -> str:
            return " ".join(f"{key}={value}" for key, value in values.items())

        facts = {
            "Training file": f"{self._training.path} (SHA-256 {self._training.sha256})",
            "Test file": f"{self._test.path} (SHA-256 {self._test.sha256})",
            "Features": listed(self._fingerprint),
        }
        return facts | {
            f"runs/{key}": listed(runs[0].config.as_flat_dict() | {"seed": f"0..{len(runs) - 1}"})
            for key, runs in self.runs.items()
        }


def _keys(variant: Variant) -> set[str]:
    return set(make_config(variant.settings).as_flat_dict())


def _configure(variant: Variant, seed: int, settings: Mapping[str, Any]) -> Config:
    known, prefix = _keys(variant), f"{variant.settings['model']}."
    general = {key: value for key, value in settings.items() if key in known}
    own = {key.removeprefix(prefix): value for key, value in settings.items() if key.startswith(prefix)}
    return make_config({**general, **own, **variant.settings, "seed": seed})


def _require_known(settings: Mapping[str, Any], variants: Sequence[Variant]) -> None:
    known = {key for variant in variants for key in _keys(variant)}
    for name in settings:
        model, _, key = name.rpartition(".")
        if key in _SET_BY_THE_STUDY:
            raise InputError(f"{name}: the study sets this itself; --models and --seeds narrow it")
        if model:  # perhaps one of another study, so that all four can share their settings
            make_config({"model": model, key: settings[name]})
        elif key not in known:
            raise InputError(f"no model of this study has a setting {key!r}")


def _caveats(runs: Sequence[tuple[Run, Result]]) -> list[str]:
    caveats = [caveat for _, result in runs for caveat in result["caveats"]]
    # The code may have changed since a run was evaluated, most likely a model of the user's own.
    codes = {name: code_version(config) for name, config in {r.config.model_name: r.config for r, _ in runs}.items()}
    for run, result in runs:
        caveats += code_caveats({"code": result["code"], "resumptions": []}, codes[run.config.model_name])
    return list(dict.fromkeys(caveats))
