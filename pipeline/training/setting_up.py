"""A run's questions as tensors, its manifest and its model, ready for a folder."""

from pathlib import Path

import torch

from qtgvqa.cache import FeatureCache
from qtgvqa.cache.atomic import write_atomically
from qtgvqa.models.registry import MODELS
from qtgvqa.pipeline.batches.feature_tables import Features
from qtgvqa.pipeline.batches.question_set import QuestionSet
from qtgvqa.pipeline.common.console import say
from qtgvqa.pipeline.datasets.split_record import format_split
from qtgvqa.pipeline.runs.caveats import EARLIER_RUN, overlap_caveats
from qtgvqa.pipeline.runs.folder import RunFolder
from qtgvqa.pipeline.runs.loading import build_model, require_restorable
from qtgvqa.pipeline.runs.manifest import describe_questions, describe_run
from qtgvqa.pipeline.runs.sameness import require_same_features, require_same_input
from qtgvqa.pipeline.training.fine_tuning import start_from
from qtgvqa.pipeline.training.inference_fit import fit_for_inference
from qtgvqa.pipeline.training.material import Material, Parts
from qtgvqa.pipeline.training.trainer import Trainer


class RunSetUp:
    def __init__(
        self, material: Material, parts: Parts, cache: FeatureCache, device: torch.device, weights: Path | None
    ) -> None:
        self._config = config = material.config
        self._earlier = earlier = material.earlier
        self._parts = parts
        self._cache = cache
        self._weights = weights
        features = Features(parts.train + parts.val, cache, device, config.reads)
        start = earlier.weights_file if earlier else None
        self.manifest = describe_run(
            config, parts.files, (parts.train, parts.val), cache, features, material.holds_out_test, start
        )
        self._training = QuestionSet(parts.train, features, self.manifest.types)
        self.validation = QuestionSet(parts.val, features, self.manifest.types) if parts.val else None
        self._model = build_model(config, self.manifest, weights)

    def make_trainer(self) -> Trainer:
        if self._earlier:
            start_from(self._earlier, self._model, self.manifest, self._weights)
        return Trainer(self._model, self._config.training, self._training, self.manifest.types)

    def require_same_run(self, folder: RunFolder) -> None:
        require_same_input(folder, self._config, self._parts.files)
        require_same_features(folder, self.manifest)

    def begin(self, folder: RunFolder, trainer: Trainer) -> None:
        """All that comes before the first epoch."""
        folder.begin(self.manifest)
        if not self._earlier:
            trainer.prepare()
        if self._config.model_name not in MODELS:
            require_restorable(self._model, build_model(self._config, self.manifest, self._weights), self._training)
        self._record_questions(folder)

    def finish(self, folder: RunFolder) -> None:
        fit_for_inference(self._model, folder, self._training, self.validation, self._config.training)

    def _record_questions(self, folder: RunFolder) -> None:
        parts = self._parts
        before = self._earlier.folder.read_inputs() if self._earlier and self._earlier.folder else None
        if before:
            say(*(f"Validation: {caveat}" for caveat in overlap_caveats(parts.val, self._cache, before, EARLIER_RUN)))
        folder.write_inputs(describe_questions((parts.train, parts.val), before))
        if parts.test:
            sides = {"train": parts.train, "val": parts.val, "test": parts.test}
            used = set(parts.train + parts.val)
            unused = [question for question in parts.files[0].questions if question not in used]
            write_atomically(folder.split, format_split(sides | {"unused": unused + parts.files[0].skipped}))
            say(f"The sheet has no split, so {len(parts.test):,} questions are held out to test. See {folder.split}.")
