"""Computing answers from a run's tables. Their times are seconds since the run began."""
