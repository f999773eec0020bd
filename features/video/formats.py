"""FFmpeg's names for the containers that get special treatment."""

MP4 = "mov,mp4,m4a,3gp,3g2,mj2"
MATROSKA = "matroska,webm"
