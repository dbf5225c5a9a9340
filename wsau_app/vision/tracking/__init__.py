"""Finding faces in an image, and tracking them through a video."""
