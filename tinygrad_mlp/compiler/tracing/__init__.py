"""Stage 1: a `dry_run` of the function on `traced` arrays gives its program.

`state` and `guards` note what else it read, and `results` what it leaves behind.
"""
