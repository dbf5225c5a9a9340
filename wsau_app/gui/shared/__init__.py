"""The state and widgets that several pages use."""
