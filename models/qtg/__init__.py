"""QTG-VQA. Eq. 1 and 12 are here; the others are in the modules that this one joins.

Eq. 2 to 5   ../type_guidance.py     Eq. 8         temporal.py
Eq. 6 and 7  decoder.py              Eq. 9 to 11   ../losses.py

V videos, T frames, Q questions, O options, D embedding width, N question types.
"""

from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from qtgvqa.models.base import Model, Setup, TrainingFeatures
from qtgvqa.models.batch import Batch, TrainingLoss
from qtgvqa.models.losses import hinge_loss
from qtgvqa.models.qtg.decoder import TypeGuidedDecoder
from qtgvqa.models.qtg.settings import QTGSettings
from qtgvqa.models.qtg.temporal import FrameDecoder, FrameEncoder, MaskedFramesTask, NextFrameTask
from qtgvqa.models.scaling import Standardiser, Whitener
from qtgvqa.models.type_guidance import TypeGuidance


class QTG(Model):
    Settings: ClassVar[Any] = QTGSettings

    def __init__(self, settings: QTGSettings, setup: Setup) -> None:
        super().__init__(settings, setup)
        if settings.masked_frames and setup.clips < 3:
            raise ValueError("masked_frames hides up to two clips, so it needs three; set masked_frames=false")
        if settings.next_frame and setup.clips * setup.frames_per_clip < 2:
            raise ValueError("the next-frame task needs more than one frame")
        width = setup.width
        # Frames get unit variance, the scale of the position codes that are added to them.
        self.frame_scaler = _scaler(width, settings.whitening, norm=width**0.5)
        self.text_scaler = _scaler(width, settings.whitening, norm=settings.statement_norm)

        temporal_size = (
            width,
            settings.temporal_heads,
            settings.temporal_feedforward,
            settings.temporal_dropout,
        )
        self.frame_encoder = FrameEncoder(*temporal_size, settings.position_scale, settings.starts_from_clip)
        self.decoder = TypeGuidedDecoder(
            width,
            settings.decoder_width,
            settings.decoder_heads,
            settings.decoder_layers,
            settings.decoder_dropout,
        )
        self.gate = nn.Parameter(torch.full((width,), settings.gate_start))
        if settings.starts_from_clip:
            self.decoder.start_at_zero()

        self.guidance = TypeGuidance(setup.type_counts, width, settings)

        # Built last, so that an ablation of the tasks starts from the same scoring weights.
        self.next_frame = NextFrameTask(width) if settings.next_frame else None
        self.masked_frames = MaskedFramesTask(width) if settings.masked_frames else None
        self.frame_decoder = FrameDecoder(*temporal_size) if self.next_frame or self.masked_frames else None

    def prepare(self, features: TrainingFeatures) -> None:
        self.frame_scaler.fit(features("frames"))
        self.text_scaler.fit(features("statements"))

    def score(self, batch: Batch) -> Tensor:
        encoded = self.frame_encoder(self.frame_scaler(batch.frames.flatten(1, 2)))  # [V, T, D]
        statements = self.text_scaler(batch.statements)  # [Q, O, D]
        memory = self.frame_encoder.with_positions(encoded)
        # Options are told apart in full precision. Rounding in the frames is shared by all of them, and averages out.
        with torch.autocast(encoded.device.type, enabled=False):
            fused = self.decoder(statements + self.guidance(batch.types)[:, None], memory, batch.video_of)
        video = encoded.mean(1).index_select(0, batch.video_of)  # Eq. 1, [Q, D]
        return ((statements + self.gate * fused) * video[:, None]).sum(-1)

    def answer_loss(self, scores: Tensor, answers: Tensor) -> Tensor:
        return hinge_loss(scores, answers, self.settings.margin)

    def training_loss(self, batch: Batch, answers: Tensor) -> TrainingLoss:
        """Eq. 12."""
        scores = self(batch)
        terms = self.answer_terms(scores, answers, batch.types)
        temporal = self._temporal_terms(batch)
        total = torch.stack(list(terms.values())).sum()
        if tasks := [temporal[name] for name in ("next_frame", "masked_frames") if name in temporal]:
            total = total + self.settings.reconstruction_weight * torch.stack(tasks).mean()
        return TrainingLoss(total, terms | temporal, scores)

    def answer_terms(self, scores: Tensor, answers: Tensor, types: Tensor) -> dict[str, Tensor]:
        terms = self.guidance.loss_terms(self.answer_loss(scores, answers), scores.argmax(1) == answers, types)
        return {"hinge": terms.pop("answer")} | terms

    def _temporal_terms(self, batch: Batch) -> dict[str, Tensor]:
        terms: dict[str, Tensor] = {}
        if self.frame_decoder is None:
            return terms
        frames = self.frame_scaler(batch.frames.flatten(1, 2))
        indices = batch.frame_indices.flatten(1)
        # Each video runs once, conditioned on the first of its questions; the sampler shuffles those.
        is_about = batch.video_of == torch.arange(len(frames), device=frames.device)[:, None]  # [V, Q]
        asked = is_about.byte().argmax(1)
        condition = self.text_scaler(batch.questions[asked]) + self.guidance(batch.types[asked])  # [V, D]
        if self.next_frame and self.masked_frames and self.settings.splits_tasks:
            # A random half of the videos for each task estimates the same loss, at half the cost.
            order = torch.rand(len(frames), device=frames.device).argsort()
            half = (len(frames) + 1) // 2
            for_next, for_masked = order[:half], order[-half:]
        else:
            for_next = for_masked = torch.arange(len(frames), device=frames.device)
        modules = self.frame_encoder, self.frame_decoder
        if self.next_frame:
            inputs = frames[for_next], indices[for_next], condition[for_next]
            terms["next_frame"], terms["copy_previous_frame"] = self.next_frame.loss(*modules, *inputs)
        if self.masked_frames:
            inputs = frames[for_masked], indices[for_masked], condition[for_masked]
            terms["masked_frames"] = self.masked_frames.loss(*modules, *inputs, clips=batch.frames.shape[1])
        return terms


def _scaler(width: int, whitening: float, norm: float) -> Standardiser | Whitener:
    return Whitener(width, whitening, norm) if whitening else Standardiser(width, norm)
