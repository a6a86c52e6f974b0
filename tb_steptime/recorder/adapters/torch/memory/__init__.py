"""What holds a device's memory."""
