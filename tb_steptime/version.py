"""The version, where any part may import it without the package's public names."""

__version__ = "0.1.0"
