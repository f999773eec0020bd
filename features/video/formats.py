"""What is particular to some containers: their names in FFmpeg, and their way of packing H.264 and H.265."""

import av

MP4 = "mov,mp4,m4a,3gp,3g2,mj2"
MATROSKA = "matroska,webm"


def has_new_parameter_set(packet: av.Packet, codec_name: str, header: bytes) -> bool:
    """Whether a packet of MP4 or Matroska holds a parameter set that the stream's avcC or hvcC header lacks.

    It can change the picture's size or colours midway.
    """
    is_h264 = codec_name == "h264"
    length_field_at = 4 if is_h264 else 21
    if codec_name not in ("h264", "hevc") or len(header) <= length_field_at:
        return False
    length_bytes = (header[length_field_at] & 0b11) + 1
    rest = memoryview(packet)
    while len(rest) > length_bytes:
        end = length_bytes + int.from_bytes(rest[:length_bytes])
        first_byte = rest[length_bytes]
        is_parameter_set = first_byte & 0x1F in (7, 8) if is_h264 else first_byte >> 1 in (33, 34)  # SPS, PPS
        if is_parameter_set and bytes(rest[length_bytes:end]).rstrip(b"\0") not in header:
            return True
        rest = rest[end:]
    return False
