"""Files that hold models: zip bundles, LiteRT-LM files and C sources."""
