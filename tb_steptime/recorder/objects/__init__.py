"""Looks at the script's objects for the facts that a patch needs. Several adapters share these.

holdings   what a dataset holds
callbacks  what a trainer's callbacks depend on
"""
