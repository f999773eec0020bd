"""run.json: what a run was made from. docs/runs.md describes it."""

import hashlib
import os
from collections import Counter
from collections.abc import Sequence
from importlib.metadata import version
from typing import Any

import pydantic
import torch

from qtgvqa.cache import FeatureCache
from qtgvqa.cache.fingerprint import Fingerprint
from qtgvqa.models.registry import source_digest
from qtgvqa.pipeline.batches.feature_tables import Features
from qtgvqa.pipeline.common.hardware import mixed_precision_name
from qtgvqa.pipeline.config import Config
from qtgvqa.pipeline.datasets.annotations import Annotations
from qtgvqa.pipeline.datasets.identity import question_digest
from qtgvqa.pipeline.datasets.question import Manner, type_names
from qtgvqa.pipeline.datasets.sheets.types import UNTYPED
from qtgvqa.pipeline.datasets.splits import TrainAndVal, split_unit

FORMAT_VERSION = 3


class _Record(pydantic.BaseModel, extra="allow"):
    """What only another release knows of is kept, and written back."""


class Code(_Record):
    qtgvqa: str
    torch: str
    model_sha256: str | None = None  # of the model's own source files


class Stint(_Record):
    """The conditions of a stretch of training."""

    code: Code
    device: str
    precision: str


class Resumption(Stint):
    after_epoch: int


class File(_Record):
    path: str
    sha256: str
    columns: dict[str, str] = {}  # of a question file, as --column named them


class HeldOut(_Record):
    unit: str


class CacheUsed(_Record):
    path: str
    fingerprint: Fingerprint
    features_crc32: list[int]


class TypeCounts(_Record):
    train: dict[str, int]
    val: dict[str, int]


class Manifest(Stint):
    format_version: int = FORMAT_VERSION
    config: dict[str, Any]  # stays plain, since reading it in would import the model that it names
    statement_rules: int
    annotations: File
    validation: File | HeldOut
    cache: CacheUsed
    slurm_job: str | None
    resumptions: list[Resumption]
    skipped: int
    width: int
    types: list[str]
    type_counts: TypeCounts
    holds_out_test: bool = False  # whether it divided a single sheet
    init_from: File | None = None  # the weights that it started from

    @property
    def model_name(self) -> str:
        return self.config["model"]

    @property
    def epochs(self) -> int:
        return self.config["epochs"]

    @property
    def manner(self) -> Manner:
        return Manner(self.statement_rules, self.config.get("score_blanks", False))

    @property
    def start_sha256(self) -> str | None:
        return self.init_from.sha256 if self.init_from else None

    @property
    def codes(self) -> list[Code]:
        return [stint.code for stint in (self, *self.resumptions)]

    @property
    def question_counts(self) -> tuple[int, int]:
        """For training, and for validation."""
        return sum(self.type_counts.train.values()), sum(self.type_counts.val.values())


def describe_run(
    config: Config,
    files: Sequence[Annotations],
    split: TrainAndVal,
    cache: FeatureCache,
    features: Features,
    holds_out_test: bool = False,
    init_from: File | None = None,
) -> Manifest:
    """`files` are the training file and, if there is one, the validation file."""
    training, validation = split
    held_out = HeldOut(unit=split_unit(files[0], config.training.split_rule))
    return Manifest(
        config=config.as_flat_dict(),
        code=describe_code(config),
        statement_rules=training[0].manner.rules,
        annotations=describe_file(files[0]),
        validation=describe_file(files[1]) if len(files) > 1 else held_out,
        cache=CacheUsed(path=str(cache.path), fingerprint=cache.fingerprint, features_crc32=features.checksums()),
        device=str(features.device),
        precision=mixed_precision_name(features.device, config.training.precision),
        slurm_job=os.environ.get("SLURM_JOB_ID"),
        resumptions=[],
        skipped=sum(len(file.skipped) for file in files),
        width=features.frames.width,
        types=type_names(training),
        type_counts=TypeCounts(train=Counter(q.type for q in training), val=Counter(q.type for q in validation)),
        holds_out_test=holds_out_test,
        init_from=init_from,
    )


def describe_untrained(config: Config, fingerprint: Fingerprint) -> Manifest:
    """For a model that has seen no data, and has no weights whose width would matter."""
    return Manifest(
        config=config.as_flat_dict(),
        code=describe_code(config),
        statement_rules=Manner().rules,
        annotations=File(path="", sha256=""),
        validation=File(path="", sha256=""),
        cache=CacheUsed(path="", fingerprint=fingerprint, features_crc32=[]),
        device="",
        precision="",
        slurm_job=None,
        resumptions=[],
        skipped=0,
        width=0,
        types=[UNTYPED],
        type_counts=TypeCounts(train={UNTYPED: 0}, val={}),
    )


def describe_file(annotations: Annotations) -> File:
    return File(path=str(annotations.path), sha256=annotations.sha256, columns=dict(annotations.named_columns))


def describe_code(config: Config) -> Code:
    model: type = config.model_class
    return Code(qtgvqa=version("qtgvqa"), torch=str(torch.__version__), model_sha256=source_digest(model))


class QuestionsUsed(_Record):
    """inputs.json, which is apart from run.json because of its size."""

    train: list[str]  # each question's digest
    val: list[str]
    val_record_ids: list[str]
    videos: dict[str, str]  # each name's footage
    groups: list[str] = []
    earlier: list["QuestionsUsed"] = []  # by the runs that it was fine-tuned from

    @property
    def video_marks(self) -> set[str]:
        """Of the videos that this run, or one before it, has seen."""
        return {video_mark(footage) for used in (self, *self.earlier) for footage in used.videos.values()}


def video_mark(footage: str) -> str:
    """Enough to recognise a video that one has, and to learn nothing else about it."""
    return hashlib.sha256(footage.encode()).hexdigest()[:12]


def describe_questions(split: TrainAndVal, before: QuestionsUsed | None = None) -> QuestionsUsed:
    """`before` are those of the run that this one starts from."""
    training, validation = split
    return QuestionsUsed(
        train=[*map(question_digest, training)],
        val=[*map(question_digest, validation)],
        val_record_ids=[question.record_id for question in validation],
        videos={question.video: question.footage for question in (*training, *validation)},
        groups=sorted({question.group for question in (*training, *validation)} - {""}),
        earlier=[before.model_copy(update={"earlier": []}), *before.earlier] if before else [],
    )
