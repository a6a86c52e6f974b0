"""Edits to Python source text that leave the rest of the file unchanged, byte for byte.

script     a parsed file, and replacements in it
calls      changing a call
origins    where a value comes from; the only place that replaces one
scopes     what names a piece of code reads and binds; imports; moving code out of a loop
flows      which names a value can reach
effects    whether code can be skipped, or run on several threads
intervals  making a call in a loop run less often
diff       the result as a unified diff, or as its changed lines
"""
