"""What a user could write instead. Decoding and CLIP use every core, or the GPU if there is one."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import open_clip
import torch
from PIL import Image
from torch import Tensor
from torch.utils.data import DataLoader

from qtgvqa.features.sampling import sample_indices
from qtgvqa.models import Model
from qtgvqa.models.batch import Batch

_MEAN, _STD = torch.tensor([open_clip.OPENAI_DATASET_MEAN, open_clip.OPENAI_DATASET_STD])[..., None, None]


@torch.no_grad()
def published_extraction(clip: open_clip.CLIP, path: Path, device: torch.device) -> Tensor:
    """Decode every frame, resize with PIL, and run float32 CLIP on each clip of 16."""
    reader = _open(path)
    indices = sample_indices(len(reader))
    frames = {}
    for index in range(len(reader)):
        frame = reader.next().asnumpy()
        if index in indices:
            frames[index] = frame
    batches = (_prepared([frames[index] for index in clip_indices], device) for clip_indices in indices)
    return torch.cat([clip.encode_image(batch).cpu() for batch in batches])


@torch.no_grad()
def careful_extraction(clip: open_clip.CLIP, path: Path, device: torch.device, dtype: torch.dtype) -> Tensor:
    """Decode only the sampled frames, resize with PIL, and run CLIP under autocast in batches of 32."""
    reader = _open(path)
    frames = reader.get_batch(sample_indices(len(reader)).flatten()).asnumpy()
    with torch.autocast(device.type, dtype, enabled=dtype != torch.float32):
        return torch.cat([clip.encode_image(_prepared(list(part), device)).cpu() for part in np.split(frames, 4)])


@torch.no_grad()
def careful_extraction_for_a_gpu(
    clip: open_clip.CLIP, paths: list[Path], device: torch.device, dtype: torch.dtype, workers: int
) -> list[Tensor]:
    """The same, with a DataLoader's workers decoding and resizing, and a video to a batch."""
    videos: Any = paths  # a list serves as a Dataset
    loader = DataLoader(videos, None, num_workers=workers, collate_fn=_resized_sample, pin_memory=device.type == "cuda")
    with torch.autocast(device.type, dtype, enabled=dtype != torch.float32):
        return [clip.encode_image(_normalised(pixels, device)).cpu() for pixels in loader]


def _resized_sample(path: Any) -> Tensor:
    reader = _open(path, threads=1)
    return _resized(list(reader.get_batch(sample_indices(len(reader)).flatten()).asnumpy()))


def _open(path: Path, threads: int = 0) -> Any:
    import decord  # late: it may crash if it is loaded before CUDA starts

    return decord.VideoReader(str(path), num_threads=threads)


def _prepared(frames: list[np.ndarray], device: torch.device) -> Tensor:
    return _normalised(_resized(frames), device)


def _resized(frames: list[np.ndarray]) -> Tensor:
    pictures = [Image.fromarray(frame).resize((224, 224), Image.Resampling.BICUBIC) for frame in frames]
    return torch.from_numpy(np.array(pictures))


def _normalised(resized: Tensor, device: torch.device) -> Tensor:
    pixels = resized.to(device).permute(0, 3, 1, 2) / 255
    return (pixels - _MEAN.to(device)) / _STD.to(device)


@torch.no_grad()
def padded_text(clip: open_clip.CLIP, tokens: Tensor) -> Tensor:
    """Every sentence at 77 tokens, in float32."""
    return torch.cat([clip.encode_text(batch) for batch in tokens.split(64 if tokens.is_cpu else 512)])


def published_training_step(
    clip: open_clip.CLIP, model: Model, optimizer: torch.optim.Optimizer, batch: Batch, tokens: Tensor, answers: Tensor
) -> None:
    """float32, with the text tower in the step, and a copy of the video for each question."""
    ungrouped = replace(
        batch,
        frames=batch.frames[batch.video_of],
        frame_indices=batch.frame_indices[batch.video_of],
        video_of=torch.arange(len(answers), device=answers.device),
        statements=padded_text(clip, tokens).view_as(batch.statements),
    )
    optimizer.zero_grad()
    model.training_loss(ungrouped, answers).total.backward()
    torch.nn.utils.clip_grad_norm_(model.parameters(), 12)
    optimizer.step()
