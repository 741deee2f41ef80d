"""Stage 1: what to draw.

`from_tensors` and `from_model` build a `structure.Graph`. `folding`, `repeats` and `rolling` make
it shorter, `measure` fills in its numbers, and `origins` marks where a NaN began. `notation`,
`rules` and `equations` write its ops as mathematics.
"""
