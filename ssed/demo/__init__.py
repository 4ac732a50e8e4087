"""An end-to-end run on synthetic audio, which needs no download."""
