"""What holds a device's memory: as a trace begins, and when it has run out."""
