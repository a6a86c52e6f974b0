"""Recordings in the life of a process: its imports, forks and exits."""
