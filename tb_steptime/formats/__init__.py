"""Bytes to the model and back: a module for each format, chosen by content in `registry`."""
