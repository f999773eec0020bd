"""A study from its plan to its documents."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from qtgvqa.pipeline.batches.coverage import covered
from qtgvqa.pipeline.common.console import say
from qtgvqa.pipeline.common.errors import WorkFailedError, listing
from qtgvqa.pipeline.datasets.question import Manner, type_names
from qtgvqa.pipeline.reports.overview import overview
from qtgvqa.pipeline.runs.caveats import code_caveats
from qtgvqa.pipeline.runs.manifest import Code, describe_code, describe_file
from qtgvqa.pipeline.runs.results import ResultFiles
from qtgvqa.pipeline.scoring.metrics import SUMMARY_NAMES
from qtgvqa.pipeline.studies import documents, figures, paper
from qtgvqa.pipeline.studies.failures import run_each
from qtgvqa.pipeline.studies.plan import plan_study
from qtgvqa.pipeline.studies.protocol import shared_protocol
from qtgvqa.pipeline.studies.seed_run import Inputs, Result, Run, data_identity, study_age
from qtgvqa.pipeline.studies.settings import configure, require_fitting
from qtgvqa.pipeline.studies.summary import Summary, summarise

_FIGURE_FORMATS = ("pdf", "png")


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
        self.name = name
        self.inputs = inputs
        self.out = out
        settings = settings or {}
        files, cache = inputs.read()
        for file in files:
            say(file.column_summary)
            file.require_answers("a study")
        self._files.require_room(self._document_names)
        age = study_age(out)
        files = [file.asked_as(Manner(age.rules)) for file in files]
        self._training, self._test = (covered(file, cache, (), inputs.skip_missing) for file in files[:2])
        self._validation = files[2] if len(files) > 2 else None
        self._cache = cache
        self.tables = plan_study(name, models, type_names(self._training.questions))
        variants = {variant.name: variant for table in self.tables for variant in table.variants}
        require_fitting(settings, list(variants.values()))
        identity = data_identity(files, cache)
        self.runs = {
            key: [Run(out, key, configure(variant, seed, settings, age), identity, age) for seed in range(seeds)]
            for key, variant in variants.items()
        }
        configs = {variant.label: self.runs[key][0].config for key, variant in variants.items()}
        self.protocol = shared_protocol(configs, has_validation_file=self._validation is not None)
        for run in self.all_runs:
            run.require_same_training([self._training, *files[2:]])
        self._code = {key: describe_code(runs[0].config) for key, runs in self.runs.items()}
        reads = {field for run in self.all_runs for field in run.config.reads}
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
            say(overview({"train": self._training.questions, "test": self._test.questions}, self._cache))
        run_each({run.name: partial(run.execute, self.inputs) for run in pending})
        return self.report()

    def report(self) -> StudyReport:
        """Writes the tables and figures of the runs that have finished."""
        found = {run.name: run.result() for run in self.all_runs}
        finished = [(run, result) for run, result in zip(self.all_runs, found.values(), strict=True) if result]
        results = {key: [result for run, result in finished if run.variant == key] for key in self.runs}
        failures = {run.name: run.failure() for run in self.all_runs if not found[run.name]}
        if not finished:
            raise WorkFailedError(f"no run has a result:{listing([f'{run}: {why}' for run, why in failures.items()])}")
        is_sutd = paper.is_its_data(self._training, self._test)
        summaries = [summarise(table, results, self._test, self.protocol, is_sutd) for table in self.tables]
        notes = self._caveats(finished)
        notes += [f"{name} is left out: {cause}" for name, cause in failures.items()]
        notes += _untrained_note([result for _, result in finished])
        charts = figures.draw(summaries, results)
        title = f"{self.name.capitalize()} on {self._test.path.name}"
        texts = {
            "md": documents.as_markdown(summaries, notes),
            "tex": documents.as_latex(summaries, notes),
            "csv": documents.as_csv(summaries),
            "html": documents.as_html(title, summaries, notes, charts, self._facts()),
        }
        contents = {f"{self.name}.{end}": text.encode(errors="replace") for end, text in texts.items()}
        for chart in charts:
            contents |= {f"{self.name}-{chart.key}.{end}": chart.files[end] for end in _FIGURE_FORMATS}
        self.out.mkdir(parents=True, exist_ok=True)
        origin = {
            "training": describe_file(self._training).model_dump(exclude_defaults=True),
            "test": describe_file(self._test).model_dump(exclude_defaults=True),
        }
        self._files.write(contents, origin, label=f"{self.name}-{self._test.path.stem}")
        return StudyReport(summaries, texts["md"], self.out / f"{self.name}.html", failures)

    @property
    def _files(self) -> ResultFiles:
        """Version 0.2.0 kept no record of its files, so its page stands for them."""
        page = self.out / f"{self.name}.html"
        is_ours = page.is_file() and b"<h2>How this was made</h2>" in page.read_bytes()
        figure_names = [f"{self.name}-{key}.{end}" for key in figures.KEYS for end in _FIGURE_FORMATS]
        return ResultFiles(self.out, f"{self.name}.json", [*self._document_names, *figure_names] if is_ours else ())

    @property
    def _document_names(self) -> list[str]:
        return [f"{self.name}.{end}" for end in ("md", "tex", "csv", "html")]

    def _caveats(self, finished: Sequence[tuple[Run, Result]]) -> list[str]:
        """One that does not hold for every row names those for which it does."""
        variants: dict[str, set[str]] = {}
        for run, result in finished:
            # The code may have changed since a run was evaluated, most likely a model of the user's own.
            changes = code_caveats(
                run.config.model_name, [Code.model_validate(result["code"])], self._code[run.variant]
            )
            for caveat in result["caveats"] + changes:
                variants.setdefault(caveat, set()).add(run.variant)
        every = {run.variant for run, _ in finished}
        return [text if names == every else f"{', '.join(sorted(names))}: {text}" for text, names in variants.items()]

    def _facts(self) -> dict[str, str]:
        def listed(values: Mapping[str, object]) -> str:
            return " ".join(f"{key}={value}" for key, value in values.items())

        files = {"Training file": self._training, "Validation file": self._validation, "Test file": self._test}
        facts = {role: f"{file.path} (SHA-256 {file.sha256})" for role, file in files.items() if file}
        facts["Features"] = listed(self._cache.fingerprint)
        return facts | {
            f"runs/{runs[0].group}": listed(runs[0].config.as_flat_dict() | {"seed": f"0..{len(runs) - 1}"})
            for runs in self.runs.values()
        }


def _untrained_note(results: Sequence[Result]) -> list[str]:
    """The results of version 0.2.0 lack these figures."""
    untrained = next((result["untrained_clip"] for result in results if "untrained_clip" in result), None)
    if not untrained:
        return []
    accuracies = ", ".join(f"{label} {untrained[key]:.1f}" for key, label in SUMMARY_NAMES.items())
    return [f"Untrained CLIP, with statements, scores {accuracies}."]
