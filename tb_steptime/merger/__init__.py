"""Many traces to one, streamed, with nothing lost. `merging` says how."""
