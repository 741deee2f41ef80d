"""Other libraries' functions as ops of ours, with the derivatives that those libraries give.

`adapter` makes the op, and `pytorch`, `jax` and `gradient` say how each kind of code is run and
differentiated. PyTorch and JAX are imported only when one of their functions is handed over.
"""
