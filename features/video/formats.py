"""FFmpeg's names for the containers that get special treatment."""

MP4 = "mov,mp4,m4a,3gp,3g2,mj2"
MATROSKA = "matroska,webm"

# Their demuxers hand over an incomplete last frame like any other, so only the decoder can notice it.
UNFRAMED = ("mpegts", "mpeg", "h264", "hevc", "m4v", "mpegvideo", "h263", "mjpeg", "jpeg_pipe", "nut")
