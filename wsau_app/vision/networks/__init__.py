"""The neural networks and their runtimes."""
