"""Stage 1: run the function once on stand-in arrays, and record its NumPy calls as a program.

`dry_run` drives this, and `traced` has the stand-ins. `state` and `guards` note what else the
function reads, and `results` what it writes and returns.
"""
