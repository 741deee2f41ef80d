"""Tracing one step of a loop in place of all. Start at `tracer`.

`body` turns a step's statements into a loop of the program. In the graph such a loop is one node,
whose rule, in `gradient`, is another loop. That one calls the step again, so `closure` keeps what
the step reads, and `noise` what it draws.
"""
