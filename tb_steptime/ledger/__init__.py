"""One table in which each second of a run stands once."""
