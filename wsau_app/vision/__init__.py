"""From images to faces: inference, the mesh, tracking and features."""
