"""The models that --model names."""

from qtgvqa.models.qtg import QTG
from qtgvqa.models.settings import QTGSettings

MODELS = {"qtg": (QTG, QTGSettings)}
