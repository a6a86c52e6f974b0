"""Speed and memory, each beside a peer. `make bench` runs them; see `docs/performance.md`."""
