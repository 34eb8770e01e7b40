"""The per-layer summary, and the comparison with an old model."""
