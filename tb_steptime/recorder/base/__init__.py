"""The lowest floor: the clock, stacks, the process, and what an adapter says of its framework."""
