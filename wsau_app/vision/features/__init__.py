"""A model's input: named, versioned blocks of face features."""
