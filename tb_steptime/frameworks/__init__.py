"""All that the reader knows of each framework: its trace conventions, and its remedies."""
