"""What is measured: steps, waits, saves and traces. Its parts share one `State`."""
