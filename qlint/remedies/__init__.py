"""Help that depends on the converter that made a model."""
