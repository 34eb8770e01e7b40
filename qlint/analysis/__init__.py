"""Facts about a model, each worked out once, for rules and targets alike."""
