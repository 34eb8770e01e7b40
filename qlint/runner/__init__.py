"""A whole run, one file in it, and one model in that file."""
