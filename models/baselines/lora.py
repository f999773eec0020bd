"""LoRA (Hu et al., 2021), through peft: low-rank updates of the text tower's attention weights."""

from dataclasses import dataclass

import peft

from qtgvqa.models.base import Setup, bounded
from qtgvqa.models.baselines.text_tower import TunedText


class Lora(TunedText):
    @dataclass(frozen=True)
    class Settings:
        rank: int = bounded(8, 1, 512)

    training_defaults = {"learning_rate": 3e-3, "epochs": 10}

    def __init__(self, settings: Settings, setup: Setup) -> None:
        super().__init__(settings, setup)
        # open_clip keeps the query, key and value weights in one bare parameter.
        peft.inject_adapter_in_model(
            peft.LoraConfig(
                r=settings.rank, lora_alpha=settings.rank, target_parameters=["attn.in_proj_weight"], target_modules=[]
            ),
            self.tower,
        )
