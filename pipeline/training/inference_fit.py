"""What a run needs besides its weights to answer with probabilities, and without being told a question's type."""

import torch

from qtgvqa.models import Model
from qtgvqa.models.type_predictor import fit_type_predictor, predict_types
from qtgvqa.pipeline.batches.question_set import QuestionSet
from qtgvqa.pipeline.config import TrainingSettings
from qtgvqa.pipeline.runs.checkpoints import Checkpoint, save_checkpoint
from qtgvqa.pipeline.runs.folder import RunFolder
from qtgvqa.pipeline.runs.loading import restore
from qtgvqa.pipeline.scoring.calibration import fit_temperature
from qtgvqa.pipeline.scoring.scores import score_questions


def fit_for_inference(
    model: Model, folder: RunFolder, training: QuestionSet, validation: QuestionSet | None, settings: TrainingSettings
) -> None:
    """Writes inference.pt, for the best epoch's weights."""
    restore(model.to(training.device), folder, folder.best)
    predictor = fit_type_predictor(training.typed_questions(), int(training.types.max()) + 1)
    fitted: Checkpoint = {"type_predictor": predictor, "type_accuracy": None, "temperature": None}
    if validation:
        scores = score_questions(model, validation, settings.precision).cpu().numpy()
        fitted["temperature"] = fit_temperature(scores, validation.answers().cpu().numpy())
        hits = [predict_types(predictor, questions) == types for questions, types in validation.typed_questions()]
        fitted["type_accuracy"] = 100 * torch.cat(hits).double().mean().item()
    save_checkpoint(folder.inference, fitted)
