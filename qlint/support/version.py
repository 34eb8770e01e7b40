"""The version of qlint."""

VERSION = "0.2.0"
