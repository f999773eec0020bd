"""The models that --model names. Each is imported when it is asked for, as a user's own is."""

import hashlib
import sys
from functools import cache
from pathlib import Path
from pkgutil import resolve_name

from qtgvqa.models.base import Model

MODELS = {
    "qtg": "qtg:QTG",
    "qtg-plus": "qtg_plus:QTGPlus",
    "blind": "baselines.blind:Blind",
    "clip": "baselines.zero_shot:Clip",
    "clip-template": "baselines.zero_shot:ClipTemplate",
    "clip-moments": "baselines.zero_shot:ClipMoments",
    "finetune-full": "baselines.finetuning:FinetuneFull",
    "finetune-partial": "baselines.finetuning:FinetunePartial",
    "lora": "baselines.lora:Lora",
    "clip-adapter": "baselines.adapters:ClipAdapter",
    "multi-adapter": "baselines.adapters:MultiAdapter",
    "prompt-change": "baselines.prompts:PromptChange",
    "prompt-change-plain": "baselines.prompts:PromptChangePlain",
    "prompt-add": "baselines.prompts:PromptAdd",
    "tem-adapter": "baselines.tem_adapter:TemAdapter",
    "cmcir": "baselines.cmcir:CMCIR",
    "efficient-videoqa": "baselines.efficient_videoqa:EfficientVideoQA",
    "dualvgr": "baselines.dualvgr:DualVGR",
}
BEST_UNTRAINED = "clip-moments"


def model_class(name: str) -> type[Model]:
    """From a name above, or from an import path such as my_package.my_module:MyModel."""
    if name not in MODELS and ":" not in name:
        raise ValueError(f"there is no model {name!r}; choose from {', '.join(MODELS)}, or give MODULE:CLASS")
    try:
        found = resolve_name(f"qtgvqa.models.{MODELS[name]}" if name in MODELS else name)
    except (AttributeError, ImportError, ValueError) as error:
        raise ValueError(f"cannot import the model {name!r} ({error})") from error
    if not (isinstance(found, type) and issubclass(found, Model)):
        raise ValueError(f"{name} is not a subclass of qtgvqa.models.Model")
    return found


@cache  # an edit does not change what this process runs, until it imports the model again
def source_digest(model: type) -> str:
    """Of the files that define a model and its base classes, and of the files of this package that those use."""
    waiting = [kind.__module__ for kind in model.__mro__ if issubclass(kind, Model)]
    modules = set()
    while waiting:
        name = waiting.pop()
        if name not in modules and name in sys.modules:
            modules.add(name)
            homes = (str(getattr(value, "__module__", "")) for value in vars(sys.modules[name]).values())
            waiting += [home for home in homes if home.startswith("qtgvqa.models.")]
    files = (getattr(sys.modules[name], "__file__", None) for name in sorted(modules))  # a notebook has none
    return hashlib.sha256(b"".join(Path(file).read_bytes() for file in files if file)).hexdigest()
