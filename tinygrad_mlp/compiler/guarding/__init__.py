"""Guarding Python state: a program is reused only while all that its function can read is the same.

Before a call is traced, a `survey` goes from the function to all that its code names. It runs none
of that code and changes nothing. `bytecode` says what code names, `libraries` which code is taken
on trust, and `places` where an object keeps things. `guards` writes the conditions.
"""
