"""The command line: a thin face on `merger` and `analysis`."""
