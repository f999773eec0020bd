"""Where CLIP's weights come from, and what identifies them."""

from pathlib import Path

from qtgvqa.features.digests import source_sha256
from qtgvqa.features.errors import WeightsError

# OpenAI trained with QuickGELU, which open_clip's plain "ViT-B-32" would silently replace with GELU.
ARCHITECTURE = "ViT-B-32-quickgelu"
REPOSITORY = "timm/vit_base_patch32_clip_224.openai"
REVISION = "a6f597a30f7b82c51704746581f9a4e41421e878"
FILE_NAME = "open_clip_model.safetensors"
OPENAI_SHA256 = "e6d1bd7789aa45192b3bf90570a789b478bae1b74ebcce7eddd908e83a2b7c31"


def weights_sha256(path: Path) -> str:
    try:
        return source_sha256(path.resolve())
    except OSError as error:
        raise WeightsError(f"{path}: {error.strerror}") from error


def download_weights() -> Path:
    """OpenAI's weights, from the Hugging Face cache after the first call."""
    from huggingface_hub import hf_hub_download

    try:
        path = Path(hf_hub_download(REPOSITORY, FILE_NAME, revision=REVISION))
    except Exception as error:
        raise WeightsError(
            f"cannot download CLIP's weights ({error}). Without internet, copy "
            f"https://huggingface.co/{REPOSITORY}/resolve/{REVISION}/{FILE_NAME} here and pass it as --weights."
        ) from error
    if weights_sha256(path) != OPENAI_SHA256:
        raise WeightsError(f"{path.resolve()}: the download is damaged. Delete it and run again.")
    return path
