"""Runs a model on samples, and finds the layers that cost it its accuracy.

The rest of qlint imports only `process` and `protocol`. The others run in the child, on LiteRT.
"""
