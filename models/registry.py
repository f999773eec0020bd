"""The models that --model names. Each is imported when it is asked for, as a user's own is."""

from pkgutil import resolve_name

from qtgvqa.models.base import Model

MODELS = {
    "qtg": "qtg:QTG",
    "qtg-plus": "qtg_plus:QTGPlus",
    "blind": "baselines.blind:Blind",
    "clip": "baselines.zero_shot:Clip",
    "clip-template": "baselines.zero_shot:ClipTemplate",
    "finetune-full": "baselines.finetune_full:FinetuneFull",
    "finetune-partial": "baselines.finetune_partial:FinetunePartial",
    "lora": "baselines.lora:Lora",
    "clip-adapter": "baselines.clip_adapter:ClipAdapter",
    "multi-adapter": "baselines.multi_adapter:MultiAdapter",
    "prompt-change": "baselines.prompt_change:PromptChange",
    "prompt-change-plain": "baselines.prompt_change:PromptChangePlain",
    "prompt-add": "baselines.prompt_add:PromptAdd",
    "tem-adapter": "baselines.tem_adapter:TemAdapter",
    "cmcir": "hosts.cmcir:CMCIR",
    "efficient-videoqa": "hosts.efficient_videoqa:EfficientVideoQA",
    "dualvgr": "hosts.dualvgr:DualVGR",
}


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
