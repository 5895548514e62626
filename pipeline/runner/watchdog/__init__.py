"""Name the function and the row that hang, freeze or crash a run, and end a run that is frozen.

`monitor` is the part inside the run's process, and `observer` is a process beside it.
"""
