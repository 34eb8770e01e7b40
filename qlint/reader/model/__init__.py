"""The flatbuffer of one model."""
