"""Stage 1: what to draw.

`from_tensors` and `from_model` build a `structure.Graph`. `folding` shortens it, `measure` fills in
its numbers, and `notation` writes its ops as mathematics.
"""
