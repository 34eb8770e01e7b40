"""Runs a model on samples, and finds the layers that cost it its accuracy.

`process` starts the child in which `measurement` and `running` use LiteRT's interpreter.
"""
