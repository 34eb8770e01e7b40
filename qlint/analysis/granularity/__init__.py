"""The granularity verifier, which the `granularity` rules and the `one` target both report from."""
