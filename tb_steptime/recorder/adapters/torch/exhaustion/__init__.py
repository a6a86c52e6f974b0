"""For a run that runs out of memory: what held it, and what would make it fit."""
