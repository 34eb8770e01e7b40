"""A decoded model: its tensors, its operators, and the links between them."""
