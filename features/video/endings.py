"""Tells from a container's own bytes that the file stops before its end. FFmpeg passes over these signs."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO

from qtgvqa.features.video.formats import MATROSKA, MP4

_TAIL_BYTES = 1 << 17  # twice the longest Ogg page or MPEG-PS packet
_AVI_PLACEHOLDER_BYTES = 0x7FFF0000  # this or more is written where the size is not yet known
_ASF_FILE_PROPERTIES = bytes.fromhex("a1dcab8c47a9cf118ee400c00c205365")
_ASF_PACKET_START = bytes.fromhex("820000")
_MXF_HEADER_PARTITION = bytes.fromhex("060e2b34020501010d0102010102")
_DV_SEQUENCE_BYTES = 12_000  # a frame is 10 or more of these
_MATROSKA_SEGMENT = bytes.fromhex("18538067")


class _Bytes:
    """A file read by position. Past its end there are no bytes, and numbers are 0."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self.size = file.seek(0, 2)

    def at(self, position: int, count: int) -> bytes:
        self._file.seek(min(position, self.size))
        return self._file.read(count)

    def number(self, position: int, count: int) -> int:
        return int.from_bytes(self.at(position, count))

    def little_endian(self, position: int, count: int) -> int:
        return int.from_bytes(self.at(position, count), "little")

    def tail(self) -> bytes:
        return self.at(max(self.size - _TAIL_BYTES, 0), _TAIL_BYTES)


def stops_early(path: Path, container: str) -> bool:
    """True only on evidence: bytes that make no sense, such as padding after the end, are no sign of a cut."""
    if container not in _CHECKS:
        return False
    with path.open("rb") as file:
        return _CHECKS[container](_Bytes(file))


def _mp4(file: _Bytes) -> bool:
    """A fragment is incomplete, or a segment index lists fragments that are not there."""
    position, kind = 0, b""
    while position + 8 <= file.size:
        previous, kind, length = kind, file.at(position + 4, 4), file.number(position, 4)
        if length == 1:
            length = file.number(position + 8, 8)
        if length < 8:
            return False
        end = position + length
        if end > file.size:
            return kind in (b"moof", b"sidx") or previous == b"moof"
        if kind == b"sidx":
            width = 8 if file.number(position + 8, 1) else 4
            table = position + 24 + 2 * width
            sizes = (file.number(table + 12 * row, 4) & 0x7FFFFFFF for row in range(file.number(table - 2, 2)))
            if end + file.number(position + 20 + width, width) + sum(sizes) > file.size:
                return True
        position = end
    return kind == b"moof"


def _matroska(file: _Bytes) -> bool:
    """An element runs past the end. Those written to a pipe have no size, so their children are walked."""
    position = 0
    while head := file.at(position, 12):
        id_bytes = 9 - head[0].bit_length()
        if id_bytes > 4:
            return False
        size_bytes = 9 - head[id_bytes].bit_length() if id_bytes < len(head) else 1
        if size_bytes > 8:
            return False
        unknown = (1 << 7 * size_bytes) - 1
        size = int.from_bytes(head[id_bytes : id_bytes + size_bytes]) & unknown
        position += id_bytes + size_bytes + (0 if size == unknown else size)
        if head.startswith(_MATROSKA_SEGMENT) and size not in (0, unknown):
            return position > file.size
        if position > file.size:
            return head[0] in (0x1F, 0xA0, 0xA3)  # a cluster or a block
    return False


def _avi(file: _Bytes) -> bool:
    """A chunk runs past the end. A list's size may be a placeholder or wrong, so its children have the last word."""
    position, is_list_unfinished = 0, False
    while re.fullmatch(rb"RIFF|LIST|JUNK|ix\d\d|\d\d(dc|db|wb)", kind := file.at(position, 4)):
        length = file.little_endian(position + 4, 4)
        if position + 8 + length <= file.size:
            position += 8 + length + length % 2
        elif kind in (b"RIFF", b"LIST"):
            is_list_unfinished |= kind == b"LIST" and length < _AVI_PLACEHOLDER_BYTES
            position += 12
        else:
            return True
    return is_list_unfinished and not kind


def _asf(file: _Bytes) -> bool:
    properties = file.at(0, _TAIL_BYTES).find(_ASF_FILE_PROPERTIES)
    if properties < 0:
        return False
    data = file.little_endian(16, 8)
    if file.number(properties + 88, 1) & 1:  # a broadcast declares no size, but its packets are all equally long
        left_over = (file.size - data - 50) % max(file.little_endian(properties + 96, 4), 1)
        return file.at(file.size - left_over, 3) == _ASF_PACKET_START
    return data + file.little_endian(data + 16, 8) > file.size


def _mxf(file: _Bytes) -> bool:
    """The header says where the footer starts."""
    partition = file.at(0, _TAIL_BYTES).find(_MXF_HEADER_PARTITION)
    length = file.number(partition + 16, 1)
    fields = partition + 17 + (length & 0x7F if length & 0x80 else 0)
    return partition >= 0 and partition + file.number(fields + 24, 8) >= file.size


def _transport_stream(file: _Bytes) -> bool:
    """The sync bytes of the last packets lead up to one of fewer than 188 bytes."""
    backwards = file.tail()[::-1]
    lengths = [
        length
        for stride in (188, 192, 204)
        for length in range(1, stride + 1)
        if backwards[length - 1 : 8 * stride : stride] == b"\x47" * 8
    ]
    return bool(lengths) and max(lengths) < 188


def _program_stream(file: _Bytes) -> bool:
    """The last packet that follows another, or a pack header, runs past the end."""
    tail, ends = file.tail(), set()
    for match in re.finditer(rb"\x00\x00\x01(?=[\xba-\xef]..)", tail, re.DOTALL):
        start = match.start()
        if tail[start + 3] == 0xBA:
            ends |= {start + 12, start + 14}  # MPEG-1, MPEG-2
            continue
        end = start + 6 + int.from_bytes(tail[start + 4 : start + 6])
        if end > len(tail) and start in ends:
            return True
        ends.add(end)
    return False


def _ogg(file: _Bytes) -> bool:
    """The last page is incomplete, or does not mark the end of a stream."""
    tail = file.tail()
    start = tail.rfind(b"OggS\0")
    if start < 0:
        return False
    page = tail[start:]
    if len(page) < 27 or not page[5] & 0b100:
        return True
    return 27 + page[26] + sum(page[27 : 27 + page[26]]) > len(page)


def _gif(file: _Bytes) -> bool:
    """The blocks do not lead to the trailer."""

    def palette_bytes(flags_at: int) -> int:
        flags = file.number(flags_at, 1)
        return 6 << (flags & 0b111) if flags & 0x80 else 0

    position = 13 + palette_bytes(10)
    while (kind := file.at(position, 1)) in (b"!", b","):  # an extension or an image
        position += 2 if kind == b"!" else 11 + palette_bytes(position + 9)
        while length := file.number(position, 1):
            position += 1 + length
        position += 1
    return not kind


def _flv(file: _Bytes) -> bool:
    """A tag runs past the end."""
    position = file.number(5, 4) + 4
    while file.number(position, 1) in (8, 9, 18):  # sound, video, metadata
        position += 11 + file.number(position + 1, 3)
        if position > file.size:
            return True
        position += 4
    return False


def _motion_jpeg(file: _Bytes) -> bool:
    """No end-of-image marker follows the last start of a scan."""
    tail = file.tail()
    return tail.rfind(b"\xff\xd9") <= tail.rfind(b"\xff\xda")


_CHECKS: dict[str, Callable[[_Bytes], bool]] = {
    MP4: _mp4,
    MATROSKA: _matroska,
    "avi": _avi,
    "asf": _asf,
    "mxf": _mxf,
    "mpegts": _transport_stream,
    "mpeg": _program_stream,
    "ogg": _ogg,
    "gif": _gif,
    "flv": _flv,
    "mjpeg": _motion_jpeg,
    "jpeg_pipe": _motion_jpeg,
    "apng": lambda file: b"IEND" not in file.tail(),
    "dv": lambda file: file.size % _DV_SEQUENCE_BYTES != 0,
}
