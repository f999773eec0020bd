"""What CLIP itself says of each option, as a few cosines that we call cues.

V videos, T moments, Q questions, O options, D embedding width.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from qtgvqa.models.base import TrainingFeatures
from qtgvqa.models.batch import Batch
from qtgvqa.models.scaling import Whitener, mean_and_covariance, unit

# Each cue, with its weight before training.
CUES = {
    "option_mean": 0.0,
    "option_coverage": 0.0,
    "option_when_asked": 0.0,
    "statement_mean": 1.0,
    "statement_coverage": 3.0,
    "statement_when_asked": 0.0,
    "contrast_mean": 0.0,
    "contrast_coverage": 6.0,
    "contrast_when_asked": 0.0,
    "option_with_question": 0.0,
    "statement_with_question": 2.0,
    "option_with_rivals": 0.0,
    "option_rarity": 0.0,
    "option_reach": 0.0,
    "statement_reach": 0.0,
}
_MOST_MOMENTS = 64  # coverage takes time by their cube
_REACH_SCALE = 4  # brings it to the size of the other cues
_FOCUS = 2  # how sharply the question picks its moments


class Cues(nn.Module):
    """Has no parameters: it needs the training features, but not their answers."""

    def __init__(self, width: int, whitening: float) -> None:
        super().__init__()
        self.frames = Whitener(width, whitening)
        self.questions = Whitener(width, whitening)
        self.options = Whitener(width, whitening)
        self.statements = Whitener(width, whitening)
        self.frame_covariance = nn.Buffer(torch.zeros(width, width))  # after whitening

    def fit(self, features: TrainingFeatures) -> None:
        for name in ("frames", "questions", "options", "statements"):
            getattr(self, name).fit(features(name))
        _, covariance = mean_and_covariance(self.frames(frames.float()) for frames in features("frames"))
        self.frame_covariance.copy_(covariance)

    def forward(self, batch: Batch) -> Tensor:
        """[Q, O, cues], in the order of CUES."""
        centred_questions = self.questions.centre(batch.questions)  # [Q, D]
        centred_options = self.options.centre(batch.options)  # [Q, O, D]
        centred_statements = self.statements.centre(batch.statements)
        questions = self.questions.whiten(centred_questions)
        options = self.options.whiten(centred_options)
        statements = self.statements.whiten(centred_statements)
        # The option, together with what sets its statement apart from its rivals'.
        contrasts = unit(options + unit(statements - batch.mean_option(statements)))

        moments = self._moments(batch.frames)  # [V, T, D]
        novelty = _novelty(moments)[batch.video_of]  # [Q, T, T]
        moments = moments[batch.video_of]
        when_asked = _moments_asked_about(questions, moments)  # [Q, T]
        cues = {}
        for name, texts in (("option", options), ("statement", statements), ("contrast", contrasts)):
            cosines = texts @ moments.mT  # [Q, O, T]
            cues[f"{name}_mean"] = cosines.mean(-1)
            cues[f"{name}_coverage"] = _coverage(cosines, novelty)
            cues[f"{name}_when_asked"] = (cosines * when_asked[:, None]).sum(-1)

        cues["option_with_question"] = (options * questions[:, None]).sum(-1)
        cues["statement_with_question"] = (unit(centred_statements) * unit(centred_questions)[:, None]).sum(-1)
        cues["option_with_rivals"] = (options * batch.mean_option(options)).sum(-1)
        cues["option_rarity"] = centred_options.norm(dim=-1)
        cues["option_reach"] = self._reach(options)
        cues["statement_reach"] = self._reach(statements)
        return torch.stack([cues[name] for name in CUES], -1)

    def _reach(self, texts: Tensor) -> Tensor:
        """[Q, O]: how far a text's cosine with the training frames varies. Some texts match some frame of any video."""
        return _REACH_SCALE * ((texts @ self.frame_covariance) * texts).sum(-1).clamp(min=0).sqrt()

    def _moments(self, frames: Tensor) -> Tensor:
        """[V, clips, moments a clip, D] to [V, T, D]."""
        moments = frames.flatten(1, 2)
        if moments.shape[1] > _MOST_MOMENTS:
            moments = F.adaptive_avg_pool1d(moments.mT, _MOST_MOMENTS).mT
        return self.frames(moments)


def _moments_asked_about(questions: Tensor, moments: Tensor) -> Tensor:
    """Weights [Q, T]. They go by standard deviations, since the cosines of real frames with a text vary little."""
    cosines = (moments * questions[:, None]).sum(-1)
    return (_FOCUS * F.layer_norm(cosines, cosines.shape[-1:])).softmax(-1)


def _novelty(moments: Tensor) -> Tensor:
    """[V, T, T]: the regularised inverse of the moments' likeness, by which repeats of a moment count only once."""
    ridge = torch.eye(moments.shape[1], device=moments.device)
    return torch.linalg.inv_ex(moments @ moments.mT + ridge).inverse


def _coverage(cosines: Tensor, novelty: Tensor) -> Tensor:
    """[Q, O]: about the length of a text's projection on the span of the moments that agree with it.

    Unlike the best cosine, it adds up when one moment shows the dog and another the ball.
    """
    agreement = cosines.relu()
    return ((agreement @ novelty) * agreement).sum(-1).clamp(min=0).sqrt()
