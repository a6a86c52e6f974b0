"""Chrome trace JSON, and its events, which every format can be turned into."""
