"""QTG-VQA. Eq. 1 and 12 are here; the others are in the modules that this one joins.

Eq. 2 to 5   type_guidance.py        Eq. 8         temporal.py
Eq. 6 and 7  decoder.py              Eq. 9 to 11   losses.py

V videos, T frames, Q questions, O options, D embedding width, N question types.
"""

from collections.abc import Iterable

import torch
from torch import Tensor, nn

from qtgvqa.models.batch import Batch, TrainingLoss
from qtgvqa.models.decoder import TypeGuidedDecoder
from qtgvqa.models.losses import hinge_loss, type_losses
from qtgvqa.models.scaling import Standardiser
from qtgvqa.models.settings import QTGSettings
from qtgvqa.models.temporal import FrameDecoder, FrameEncoder, MaskedFramesTask, NextFrameTask
from qtgvqa.models.type_guidance import AWMTL, TypeEmbedding


class QTG(nn.Module):
    def __init__(self, settings: QTGSettings, width: int, type_count: int) -> None:
        super().__init__()
        self.settings = settings
        # Frames get unit variance, the scale of the position codes that are added to them.
        self.frame_scaler = Standardiser(width, norm=width**0.5)
        self.text_scaler = Standardiser(width, norm=settings.statement_norm)

        temporal_size = (
            width,
            settings.temporal_heads,
            settings.temporal_feedforward,
            settings.temporal_dropout,
        )
        self.frame_encoder = FrameEncoder(*temporal_size, settings.position_scale)
        self.decoder = TypeGuidedDecoder(
            width,
            settings.decoder_width,
            settings.decoder_heads,
            settings.decoder_layers,
            settings.decoder_dropout,
        )
        self.gate = nn.Parameter(torch.full((width,), settings.gate_start))

        self.type_embedding = TypeEmbedding(type_count, width) if settings.type_embedding else None
        self.awmtl = AWMTL(type_count, settings.alpha, favours_hard_types=settings.favoured_types == "hard")
        self.type_loss_weights = nn.Buffer(torch.full((type_count,), 1 / type_count))

        # Built last, so that an ablation of the tasks starts from the same scoring weights.
        self.next_frame = NextFrameTask(width) if settings.next_frame else None
        self.masked_frames = MaskedFramesTask(width) if settings.masked_frames else None
        self.frame_decoder = FrameDecoder(*temporal_size) if self.next_frame or self.masked_frames else None

    def fit_statistics(self, frames: Iterable[Tensor], statements: Iterable[Tensor], type_counts: Tensor) -> None:
        """From the training questions alone: chunks [..., D] of frames and statements, and type counts [N]."""
        self.frame_scaler.fit(frames)
        self.text_scaler.fit(statements)
        weights = type_counts if self.settings.type_loss_weights == "frequency" else 1 / type_counts
        self.type_loss_weights.copy_(weights / weights.sum())

    def forward(self, batch: Batch) -> Tensor:
        """Scores [Q, O], with -inf for blank options."""
        encoded = self.frame_encoder(self.frame_scaler(batch.frames.flatten(1, 2)))  # [V, T, D]
        statements = self.text_scaler(batch.statements)  # [Q, O, D]
        # Options are told apart in full precision. Rounding in the frames is shared by all of them, and averages out.
        with torch.autocast(encoded.device.type, enabled=False):
            fused = self.decoder(statements + self._guidance(batch.types)[:, None], encoded, batch.video_of)
        video = encoded.mean(1).index_select(0, batch.video_of)  # Eq. 1, [Q, D]
        scores = ((statements + self.gate * fused) * video[:, None]).sum(-1)
        return scores.masked_fill(~batch.is_option, -torch.inf)

    def answer_loss(self, scores: Tensor, answers: Tensor) -> Tensor:
        """[Q], unweighted: what AWMTL and the history take as a question's loss."""
        return hinge_loss(scores, answers, self.settings.margin)

    def training_loss(self, batch: Batch, answers: Tensor) -> TrainingLoss:
        """Eq. 12."""
        scores = self(batch)
        hinge = self.answer_loss(scores, answers)
        terms = {"hinge": (self.awmtl.loss_scale(batch.types) * hinge).mean()} | self._temporal_terms(batch)
        total = terms["hinge"]
        if tasks := [terms[name] for name in ("next_frame", "masked_frames") if name in terms]:
            total = total + self.settings.reconstruction_weight * torch.stack(tasks).mean()
        if self.settings.type_losses:
            terms["avg_type"], terms["freq_weighted"] = type_losses(hinge, batch.types, self.type_loss_weights)
            total = total + terms["avg_type"] + terms["freq_weighted"]
        return TrainingLoss(total, terms, scores)

    def end_epoch(self, loss: Tensor, accuracy: Tensor) -> None:
        """Takes the epoch's training loss [N] and accuracy [N]."""
        if self.settings.adaptive_weights:
            self.awmtl.update(loss, accuracy)

    def _guidance(self, types: Tensor) -> Tensor:
        """w_q e_q [Q, D], or zeros [Q, 1] with the type embedding off."""
        if self.type_embedding is None:
            return self.gate.new_zeros(len(types), 1)
        return self.type_embedding(types, self.awmtl.weights)

    def _temporal_terms(self, batch: Batch) -> dict[str, Tensor]:
        terms: dict[str, Tensor] = {}
        if self.frame_decoder is None:
            return terms
        frames, indices = self.frame_scaler(batch.frames.flatten(1, 2)), batch.frame_indices.flatten(1)
        # Each video runs once, conditioned on the first of its questions; the sampler shuffles those.
        is_about = batch.video_of == torch.arange(len(frames), device=frames.device)[:, None]  # [V, Q]
        asked = is_about.byte().argmax(1)
        condition = self.text_scaler(batch.questions[asked]) + self._guidance(batch.types[asked])  # [V, D]
        inputs = self.frame_encoder, self.frame_decoder, frames, indices, condition
        if self.next_frame:
            terms["next_frame"], terms["copy_previous_frame"] = self.next_frame.loss(*inputs)
        if self.masked_frames:
            terms["masked_frames"] = self.masked_frames.loss(*inputs, clips=batch.frames.shape[1])
        return terms
