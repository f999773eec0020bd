"""The user's settings for a study. A key holds for every model that has it or, written MODEL.KEY, for one."""

from collections.abc import Mapping, Sequence
from typing import Any

from qtgvqa.pipeline.common.errors import InputError
from qtgvqa.pipeline.config import Config, make_config
from qtgvqa.pipeline.runs.migrations import TODAY, Age, with_defaults_of_its_time
from qtgvqa.pipeline.studies.plan import Variant

_SET_BY_THE_STUDY = ("model", "seed", "only_type", "type_guidance")
ONE_TYPE_VAL_SHARE = 0.25  # as in the paper, which also trains on those questions


def configure(variant: Variant, seed: int, settings: Mapping[str, Any], age: Age = TODAY) -> Config:
    known = _keys(variant)
    prefix = f"{variant.settings['model']}."
    general = {key: value for key, value in settings.items() if key in known}
    own = {key.removeprefix(prefix): value for key, value in settings.items() if key.startswith(prefix)}
    values = {**general, **own, **variant.settings, "seed": seed}
    config = make_config(values)
    if config.training.only_type and config.training.val_share:
        config = make_config(values | {"val_share": ONE_TYPE_VAL_SHARE})
    return with_defaults_of_its_time(config, age, given=values)


def require_fitting(settings: Mapping[str, Any], variants: Sequence[Variant]) -> None:
    known = {key for variant in variants for key in _keys(variant)}
    for name in settings:
        model, _, key = name.rpartition(".")
        if key in _SET_BY_THE_STUDY:
            raise InputError(f"{name}: the study sets this itself; --models and --seeds narrow it")
        if model:  # perhaps one of another study, so that all four can share their settings
            configure(Variant(model, model, {"model": model}), 0, settings)
        elif key not in known:
            raise InputError(f"no model of this study has a setting {key!r}")
    for variant in variants:
        if variant.reference and configure(variant, 0, settings) == configure(variant.reference, 0, settings):
            raise InputError(
                f"with these settings, the rows {variant.label!r} and {variant.reference.label!r} are the same model. "
                "Drop that setting, or leave the row out with --models."
            )


def _keys(variant: Variant) -> set[str]:
    return set(make_config(variant.settings).as_flat_dict())
