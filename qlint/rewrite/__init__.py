"""Writes models again, with every field of the schema. It needs the extra `run`."""
