"""Stage 1: what to draw.

`from_tensors` and `from_model` build a `structure.Graph`. `folding` and `repeats` shorten it,
`measure` fills in its numbers, `origins` marks where a NaN began, and `notation` writes its ops.
"""
