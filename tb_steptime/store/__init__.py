"""From a log directory to runs and their tables: incrementally, and cached elsewhere."""
