"""The types that all parts share, and the rules that need neither a file nor a table."""
