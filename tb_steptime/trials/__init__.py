"""`fix --verify`: proves an edit by running the user's command with and without it.

search      which edit to try next, and for how many steps
candidates  the edits that a run suggests, and the version of the script that each makes
running     one trial, and what it saw
sandbox     the processes that a trial runs in; `overlay` and `mirror` keep it from the user's files
sameness    whether two versions train the same
gain        whether one is faster, and by how much
outcome     what is told of each edit
"""
