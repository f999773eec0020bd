"""Tensors to scores. models/qtg/ is the paper's model, and points to each equation."""

from qtgvqa.models.base import Model, Setup
from qtgvqa.models.batch import UNSEEN_TYPE, Batch, TrainingLoss
from qtgvqa.models.type_guidance import GuidanceSettings, TypeGuidance

__all__ = ["UNSEEN_TYPE", "Batch", "GuidanceSettings", "Model", "Setup", "TrainingLoss", "TypeGuidance"]
