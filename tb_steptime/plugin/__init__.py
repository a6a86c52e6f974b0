"""The TensorBoard plugin: a thin face on `analysis`."""
