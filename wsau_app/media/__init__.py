"""Video, image, camera and audio I/O. Frames are upright, with square pixels and exact times."""
