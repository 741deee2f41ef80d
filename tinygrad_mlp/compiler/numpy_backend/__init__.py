"""The NumPy back end: a program, printed as Python `source` that reuses its `buffers`."""
