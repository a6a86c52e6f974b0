"""What the frameworks' dialects share. A dialect maps a span to its op, phase, role and layer."""
