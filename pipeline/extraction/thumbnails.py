"""Small pictures of the clips that a cache's features were made from."""

import hashlib
import io
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from PIL import Image

from qtgvqa.cache import FeatureCache
from qtgvqa.cache.atomic import write_atomically
from qtgvqa.features.digests import source_stamp
from qtgvqa.features.errors import VideoError
from qtgvqa.features.sampling import DEFAULT_SAMPLING, Sampling
from qtgvqa.features.video.pool import DecoderPool
from qtgvqa.features.video.sampled import SampledVideo, Selection
from qtgvqa.pipeline.common.allowance import usable_cores
from qtgvqa.pipeline.common.console import progress_bar
from qtgvqa.pipeline.common.errors import InputError
from qtgvqa.pipeline.common.hardware import decoders_that_fit
from qtgvqa.pipeline.datasets.question import split_segment
from qtgvqa.pipeline.datasets.videos import VideoFolder
from qtgvqa.pipeline.extraction.sources import is_made_from

_SIDE = 144  # pixels
_WIDEST_STRIP = 65_000  # JPEG's limit
_FOLDER = "clips"
_NAME_LENGTH = 20


def write_thumbnails(
    names: Iterable[str], cache: FeatureCache, videos: Path, out: Path
) -> tuple[dict[str, str], dict[str, str]]:
    """A strip for each video, with the middle frame of each clip. One that is already there is kept.

    Returns each name's picture, as a path from `out`, and the cause for each name that has none.
    """
    clips = int(cache.fingerprint.get("clips", DEFAULT_SAMPLING.clips))
    resize = "crop" if str(cache.fingerprint.get("resize")).startswith("crop") else "squash"
    sampling = Sampling(clips, 1, resize, min(_SIDE, _WIDEST_STRIP // clips))
    folder = VideoFolder(videos)
    files, strips, failures = {}, {}, {}
    for name in sorted(names):
        try:
            files[name] = _file_of(name, folder, cache)
        except (OSError, VideoError) as error:
            failures[name] = str(error)
            continue
        content = cache.videos[name].source_sha256 or source_stamp(files[name])
        strips[name] = (
            f"{_FOLDER}/{hashlib.sha256(ascii((name, content, sampling)).encode()).hexdigest()[:_NAME_LENGTH]}.jpg"
        )
    if not strips:
        name, cause = min(failures.items())
        raise InputError(f"{videos} has none of the questions' videos ({name}: {cause})")

    (out / _FOLDER).mkdir(parents=True, exist_ok=True)
    wanted = {out / strip for strip in strips.values()}
    for stale in set((out / _FOLDER).glob(f"{'[0-9a-f]' * _NAME_LENGTH}.jpg")) - wanted:
        stale.unlink()  # whoever shares the folder means to share only what the page shows
    lacking = [name for name, strip in strips.items() if not (out / strip).exists()]
    orders = [(files[name], Selection(sampling, split_segment(name)[1])) for name in lacking]
    with (
        DecoderPool(orders, decoders_that_fit(usable_cores())) as pool,
        progress_bar("pictures", len(orders), "video") as bar,
    ):
        for position, outcome in pool:
            name = lacking[position]
            if isinstance(outcome, VideoError):
                failures[name] = str(outcome)
                del strips[name]
            else:
                write_atomically(out / strips[name], _strip(outcome))
            bar.update()
    return strips, failures


def _file_of(name: str, folder: VideoFolder, cache: FeatureCache) -> Path:
    path = folder.file_of(name)
    if not path.exists():
        raise VideoError("no such file")
    record = cache.videos[name]
    if not (record.is_imported or is_made_from(record, path)):
        raise VideoError("it is another file than the one that the model saw")
    return path


def _strip(video: SampledVideo) -> bytes:
    side_by_side = np.concatenate(list(video.pixels[video.rows[:, 0]]), axis=2)  # [3, side, clips * side]
    picture = io.BytesIO()
    Image.fromarray(side_by_side.transpose(1, 2, 0)).save(picture, "JPEG", quality=80)
    return picture.getvalue()
