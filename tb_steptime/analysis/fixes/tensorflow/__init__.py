"""Fixes for TensorFlow and its Keras."""
