"""Which of open_clip's models makes the features. Naming the default one imports neither torch nor open_clip."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from difflib import get_close_matches
from functools import partial
from pathlib import Path
from typing import Any

from qtgvqa.features.clip.weights import (
    ARCHITECTURE,
    FILE_NAME,
    OPENAI_SHA256,
    REPOSITORY,
    download_weights,
    weights_sha256,
)
from qtgvqa.features.errors import WeightsError

_DEFAULT_NAMES = (None, ARCHITECTURE, f"{ARCHITECTURE}:openai", "ViT-B-32:openai", f"hf-hub:{REPOSITORY}")
_HUB, _FOLDER = "hf-hub:", "local-dir:"
_CONFIG = "open_clip_config.json"
_WEIGHTS_IN_A_FOLDER = (FILE_NAME, "open_clip_pytorch_model.bin")


@dataclass(frozen=True)
class Backbone:
    name: str = ARCHITECTURE  # as --backbone takes it
    architecture: str = ARCHITECTURE  # as open_clip takes it
    sha256: str = OPENAI_SHA256
    image_size: int = 224
    width: int = 512
    local_weights: Path | None = None
    trained_with: dict[str, Any] = field(default_factory=dict)  # what a tag says of activation and normalisation
    config_sha256: str = ""  # of the file that says so instead, in a folder or a repository

    @property
    def is_openai_default(self) -> bool:
        return (self.name, self.sha256) == (ARCHITECTURE, OPENAI_SHA256)

    def weights(self) -> Path:
        return self.local_weights or download_weights()

    def load(self) -> Any:
        """open_clip's model, frozen, in float32 on the CPU."""
        import open_clip

        from qtgvqa.features.clip import towers

        if self.name == ARCHITECTURE:
            return towers.load_clip(self.weights())
        with _explained(f"{self.weights()}: cannot load these weights into {self.name}"):
            clip = open_clip.create_model(
                self.architecture,
                load_weights=False,
                pretrained_text=False,
                force_quick_gelu=bool(self.trained_with.get("quick_gelu")),
                force_preprocess_cfg={key: self.trained_with.get(key) for key in ("mean", "std")},
            )
            open_clip.load_checkpoint(clip, str(self.weights()))
        return clip.eval().requires_grad_(False)

    def load_for_tuning(self) -> tuple[Any, Any]:
        """open_clip's model and its tokenizer."""
        import open_clip

        from qtgvqa.features.clip.towers import has_plain_text_tower

        if not has_plain_text_tower(open_clip.get_model_config(self.architecture)):
            raise WeightsError(f"this model tunes a text tower built as CLIP's is, which {self.name} lacks")
        return self.load(), open_clip.get_tokenizer(self.architecture)


def find_backbone(name: str | None = None, weights: Path | None = None) -> Backbone:
    """From MODEL:TAG, hf-hub:ORG/REPO or local-dir:FOLDER. `weights` stands in for the download."""
    if name and not name.startswith((_HUB, _FOLDER)):
        model, colon, tag = name.replace("/", "-").partition(":")
        name = model + colon + tag.lower()
    if name is None or name in _DEFAULT_NAMES:
        return Backbone(sha256=weights_sha256(weights), local_weights=weights) if weights else Backbone()
    import open_clip

    trained_with: dict[str, Any] = {}
    config_file = None
    with _explained(f"cannot fetch the backbone {name}"):
        if name.startswith(_FOLDER):
            folder = _folder(name, weights)
            # The digests tell which model it is, so the folder may move.
            name = _FOLDER
            architecture = f"{_FOLDER}{folder}"
            config_file = folder / _CONFIG
            files = [folder / file for file in _WEIGHTS_IN_A_FOLDER]
            weights = weights or next(filter(Path.exists, files), files[0])
        elif name.startswith(_HUB):
            download = partial(open_clip.pretrained.download_pretrained_from_hf, name.removeprefix(_HUB))
            architecture = name
            weights = weights or Path(download())
            config_file = Path(download(filename=_CONFIG))
        else:
            architecture, _, tag = name.partition(":")
            trained_with = _tag_settings(architecture, tag, needs_download=weights is None)
            name = f"{architecture}:{tag}".rstrip(":")
            weights = weights or Path(open_clip.pretrained.download_pretrained(trained_with))
        config = open_clip.get_model_config(architecture)
        open_clip.get_tokenizer(architecture)  # some are downloads too, which a cluster's nodes cannot make
    size = config.get("vision_cfg", {"image_size": None}).get("image_size", 224)
    sides = set(size) if isinstance(size, list | tuple) else {size}
    if len(sides) > 1 or None in sides:
        raise WeightsError(f"the backbone {name} does not take square pictures")
    shape = sides.pop(), config["embed_dim"]
    config_sha256 = weights_sha256(config_file) if config_file else ""
    return Backbone(name, architecture, weights_sha256(weights), *shape, weights, trained_with, config_sha256)


def _folder(name: str, weights: Path | None) -> Path:
    if path := name.removeprefix(_FOLDER):
        return Path(path).absolute()
    if not weights:
        raise WeightsError("the backbone is in a folder of yours. Name the weights file in it with --weights.")
    return weights.absolute().parent


def _tag_settings(architecture: str, tag: str, needs_download: bool) -> dict[str, Any]:
    """Weights do not say how they were trained, and the wrong activation gives wrong features without an error."""
    import open_clip

    models = open_clip.list_models()
    if architecture not in models:
        near = get_close_matches(architecture, models, 5)
        suggestion = f"; did you mean {', '.join(near)}?" if near else ""
        raise WeightsError(f"open_clip has no model {architecture!r}{suggestion}")
    tags = open_clip.list_pretrained_tags_by_model(architecture)
    settings = [open_clip.get_pretrained_cfg(architecture, name) for name in ([tag] if tag else tags)]
    ways = {(bool(entry.get("quick_gelu")), entry.get("mean"), entry.get("std")) for entry in settings}
    if all(settings) and len(ways) <= 1 and (tag or not needs_download):
        return settings[0] if settings else {}
    if not tags:
        raise WeightsError(f"open_clip has no weights for {architecture}. Name it without a tag, and give --weights.")
    role = "" if needs_download else " that the weights come from"
    raise WeightsError(f"write the backbone as {architecture}:TAG, with the one{role} of {', '.join(tags)}")


@contextmanager
def _explained(failure: str) -> Iterator[None]:
    logger = logging.getLogger("open_clip")
    level = logger.level
    logger.setLevel(logging.ERROR)  # it warns of random weights, which are replaced at once
    try:
        yield
    except WeightsError:
        raise
    except Exception as error:
        raise WeightsError(f"{failure} ({str(error)[:300]})") from error
    finally:
        logger.setLevel(level)
