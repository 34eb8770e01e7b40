"""The version of qlint."""

VERSION = "0.1.0"
