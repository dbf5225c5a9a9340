"""Per-face measures. Each is a subclass of `Measure`, listed in `registry.MEASURES`."""
