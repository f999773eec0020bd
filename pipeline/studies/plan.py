"""Which variants each study trains, and how its tables set them side by side."""

import hashlib
import re
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from qtgvqa.models.qtg.settings import PRESETS
from qtgvqa.models.registry import MODELS
from qtgvqa.pipeline.common.errors import InputError

ADAPTED = " (adapted)"
_BASELINES = {
    "blind": "Text only",
    "clip": "Zero-shot CLIP",
    "clip-template": "CLIP + template",
    "finetune-full": "Full fine-tuning",
    "finetune-partial": "Partial fine-tuning",
    "lora": "LoRA",
    "clip-adapter": "CLIP-Adapter",
    "multi-adapter": "Multi-layer adapter",
    "prompt-change": "Prompt learning (C)",
    "prompt-change-plain": "Prompt learning (C*)",
    "prompt-add": "Prompt learning (A)",
    "tem-adapter": f"Tem-adapter{ADAPTED}",
    "qtg": "QTG-VQA",
}
_HOSTS = {"cmcir": "CMCIR", "efficient-videoqa": "Efficient-VideoQA", "dualvgr": "DualVGR"}
# What a table says of a model that carries a published name, but is not the published model
ADAPTATIONS = {
    "tem-adapter": "Tem-adapter is adapted: it has our feature scaling, position codes and starting gate."
} | dict.fromkeys(_HOSTS, "CMCIR, Efficient-VideoQA and DualVGR are adaptations over frozen CLIP features.")
_SWITCHES: dict[str, tuple[str, dict[str, object]]] = {
    "no-type-embedding": ("No type embedding", {"type_embedding": False}),
    "no-adaptive-weights": ("No adaptive weights", {"adaptive_weights": False}),
    "no-type-losses": ("No type losses", {"type_losses": False}),
    "no-next-frame": ("No next-frame task", {"next_frame": False}),
    "no-masked-frames": ("No masked-frames task", {"masked_frames": False}),
    "printed-sign": ("Eq. 4 as printed", {"favoured_types": "easy"}),
}


class Variant(NamedTuple):
    name: str  # of its folder; studies share the runs of one name
    label: str
    settings: Mapping[str, object]  # with the model
    reference: "Variant | None" = None  # that its differences are taken from


class Table(NamedTuple):
    key: str
    title: str
    variants: list[Variant]
    note: str = ""


def plan_study(study: str, models: Sequence[str], types: Sequence[str]) -> list[Table]:
    """`models` narrows it; `types` are those of the training file."""
    if study not in _STUDIES:
        raise InputError(f"there is no study {study!r}; choose from {', '.join(_STUDIES)}")
    return _STUDIES[study](list(dict.fromkeys(models)), types)


def _baselines(models: list[str], _types: Sequence[str]) -> list[Table]:
    models = models or list(_BASELINES)
    reference = _plain("qtg" if "qtg" in models else models[0])
    variants = [reference if name == reference.settings["model"] else _plain(name, reference) for name in models]
    return [Table("table-1", "Table 1: comparison with the baselines", variants)]


def _ablation(models: list[str], _types: Sequence[str]) -> list[Table]:
    full = _plain("qtg")
    parts: dict[str, tuple[str, dict[str, object]]] = {
        "no-type-guidance": ("No type guidance", PRESETS["no-type-guidance"]),
        "no-autoregression": ("No autoregression", PRESETS["no-autoregression"]),
    } | _SWITCHES
    chosen = _narrowed(list(parts), [name for name in models if name != "qtg"] or models)

    def table(key: str, title: str, *names: str) -> Table:
        variants = [
            Variant(f"qtg-{n}", parts[n][0], {"model": "qtg", **parts[n][1]}, full) for n in names if n in chosen
        ]
        return Table(key, title, [full, *variants])

    tables = [
        table("table-2", "Table 2: type guidance", "no-type-guidance"),
        table("table-4", "Table 4: temporal autoregression", "no-autoregression"),
        table("switches", "Each switch alone", *_SWITCHES),
    ]
    return [table for table in tables if len(table.variants) > 1]


def _plugin(models: list[str], _types: Sequence[str]) -> list[Table]:
    variants = []
    for host in map(_plain, _narrowed(list(_HOSTS), models)):
        guided = {**host.settings, "type_guidance": True}
        variants += [host, Variant(f"{host.name}-guided", f"{host.label} + guidance", guided, host)]
    return [Table("table-3", "Table 3: type guidance in adaptations of three other models", variants)]


def _generalization(models: list[str], types: Sequence[str]) -> list[Table]:
    if len(models) > 1:
        raise InputError("the generalization study takes one model")
    if len(types) < 2:
        raise InputError("the generalization study needs at least two question types")
    full = _plain(models[0] if models else "qtg")._replace(label="All types")
    variants = [
        Variant(f"{full.name}-only-{slug(name)}", f"{name} only", {**full.settings, "only_type": name}, full)
        for name in types
    ]
    note = "A model trained on one type takes every test question for that type, so that none lacks its type embedding."
    return [Table("table-5", "Table 5: training on one type, testing on all", [full, *variants], note)]


def _plain(model: str, reference: Variant | None = None) -> Variant:
    name = model if model in MODELS else slug(model)
    return Variant(
        name, (_BASELINES | _HOSTS | {"qtg-plus": "QTG-plus"}).get(model, model), {"model": model}, reference
    )


def _narrowed(offered: list[str], wanted: list[str]) -> list[str]:
    if unknown := [name for name in wanted if name not in offered]:
        raise InputError(f"this study has no {unknown[0]!r}; --models takes {', '.join(offered)}")
    return wanted or offered


def slug(text: str) -> str:
    """A folder's name that no other text has."""
    if re.fullmatch(r"\w{1,40}", text, re.ASCII):
        return text
    return f"{re.sub(r'[^A-Za-z0-9]+', '-', text)[:40]}-{hashlib.sha256(text.encode()).hexdigest()[:8]}"


_STUDIES: dict[str, Callable[[list[str], Sequence[str]], list[Table]]] = {
    "baselines": _baselines,
    "ablation": _ablation,
    "plugin": _plugin,
    "generalization": _generalization,
}
