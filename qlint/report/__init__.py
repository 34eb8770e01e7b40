"""What a run found. Emitters and the API see these values, and never a model."""
