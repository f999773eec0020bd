"""What a run needs besides its weights to answer with probabilities, and without being told a question's type."""

import torch

from qtgvqa.models import Model
from qtgvqa.models.type_predictor import fit_type_predictor, predict_types
from qtgvqa.pipeline.training.calibration import fit_temperature
from qtgvqa.pipeline.training.data import QuestionSet
from qtgvqa.pipeline.training.loop import score_questions
from qtgvqa.pipeline.training.run_folder import Checkpoint


def fit_for_inference(best: Model, training: QuestionSet, validation: QuestionSet | None, precision: str) -> Checkpoint:
    """The content of inference.pt."""
    predictor = fit_type_predictor(training.typed_questions(), int(training.types.max()) + 1)
    fitted: Checkpoint = {"type_predictor": predictor, "type_accuracy": None, "temperature": None}
    if validation:
        scores = score_questions(best, validation, precision).cpu().numpy()
        fitted["temperature"] = fit_temperature(scores, validation.answers().cpu().numpy())
        hits = [predict_types(predictor, questions) == types for questions, types in validation.typed_questions()]
        fitted["type_accuracy"] = 100 * torch.cat(hits).double().mean().item()
    return fitted
