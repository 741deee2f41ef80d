"""A broad set of jobs, written as users write them. `race` lists them.

The last ten were chosen independently of the compiler's work. When they were first timed, four used
something that had no quick way yet, which is why their means were lower then.
"""
