"""Picks the reader for a file or a folder."""

from contextlib import suppress
from pathlib import Path

import av

from qtgvqa.features.errors import VideoError
from qtgvqa.features.video import decord_reader, picture_reader, pyav_reader
from qtgvqa.features.video.container import PacketTable, checked_status, scan_packets
from qtgvqa.features.video.sampled import WHOLE_VIDEO, Heartbeat, SampledVideo, Selection

_latest_scan: dict[object, PacketTable] = {}


def read_video(
    path: Path, selection: Selection = WHOLE_VIDEO, allow_decord: bool = True, heartbeat: Heartbeat = lambda: None
) -> SampledVideo:
    """The sampled frames of a file or a folder of pictures, or a VideoError with the cause."""
    try:
        if path.is_dir():
            return picture_reader.read(path, heartbeat, selection)
        packets = _shared_scan(path, heartbeat) if selection.segment else scan_packets(path, heartbeat)
        # PyAV reads or explains a file that decord refuses, and takes over where decord cannot run at all.
        with suppress(VideoError, av.FFmpegError, *decord_reader.CANNOT_RUN):
            if allow_decord and decord_reader.is_quicker(packets, selection) and decord_reader.can_read(path, packets):
                return decord_reader.read(path, packets, heartbeat, selection)
        return pyav_reader.read(path, packets, heartbeat, selection)
    except av.FFmpegError as error:
        raise VideoError(f"it is not a video, or is cut short or damaged ({error.strerror})") from error
    except OSError as error:
        raise VideoError(error.strerror) from error


def _shared_scan(path: Path, heartbeat: Heartbeat) -> PacketTable:
    """A file's segments come one after another, and share one scan."""
    status = checked_status(path)
    key = path, status.st_ino, status.st_size, status.st_ctime_ns
    if key not in _latest_scan:
        _latest_scan.clear()
        _latest_scan[key] = scan_packets(path, heartbeat)
    return _latest_scan[key]
