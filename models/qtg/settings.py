"""The QTG-VQA model's settings. docs/settings.md explains each."""

from dataclasses import dataclass

from qtgvqa.models.base import bounded
from qtgvqa.models.type_guidance import GuidanceSettings


@dataclass(frozen=True)
class AlignerSettings:
    """What QTG-VQA shares with Tem-adapter."""

    # Type-guided decoder
    decoder_width: int = bounded(128, 1, 8192)
    decoder_heads: int = bounded(16, 1)
    decoder_layers: int = bounded(1, 1, 64)
    decoder_dropout: float = bounded(0.2, 0, 0.99)
    gate_start: float = bounded(0.1, 0)
    statement_norm: float = bounded(0.5, 1e-6)

    # Temporal autoregression module
    position_scale: float = bounded(3.0, 0)
    temporal_heads: int = bounded(16, 1)
    temporal_feedforward: int = bounded(2048, 1, 65_536)
    temporal_dropout: float = bounded(0.1, 0, 0.99)

    # Loss
    margin: float = bounded(1.0, 0)
    reconstruction_weight: float = bounded(1.0, 0)

    def __post_init__(self) -> None:
        if self.decoder_width % self.decoder_heads:
            raise ValueError("decoder_width must be a multiple of decoder_heads")


@dataclass(frozen=True)
class QTGSettings(GuidanceSettings, AlignerSettings):
    starts_from_clip: bool = True
    whitening: float = bounded(0.5, 0, 1)
    next_frame: bool = True
    masked_frames: bool = True
    splits_tasks: bool = True


PRESETS: dict[str, dict[str, object]] = {
    "wide-decoder": {"decoder_width": 256, "decoder_heads": 4, "decoder_layers": 6, "decoder_dropout": 0.1},
    "no-type-guidance": {"type_embedding": False, "adaptive_weights": False, "type_losses": False},
    "no-autoregression": {"next_frame": False, "masked_frames": False},
    "paper-protocol": {"score_blanks": True, "val_share": 0},
}
