"""Stage 1: what to draw.

A `structure.Graph` comes `from_tensors` or `from_model`. `folding` shortens it, `measure` fills
in its numbers, and `notation` writes its ops as mathematics.
"""
