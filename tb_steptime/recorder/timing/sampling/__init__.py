"""The sampler, and the tallies that it feeds: `lines`, `stacks` and `inputs`."""
