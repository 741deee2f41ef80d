"""Other libraries' functions as ops of ours, whose derivatives come from that foreign code.

`adapter` makes the op, and each of the other files says how one kind of code is run and
differentiated. PyTorch and JAX are imported only when one of their functions is handed over.
"""
