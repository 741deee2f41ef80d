"""Stage 2: the picture.

`source` writes a graph as DOT text, with labels from `cards` and looks from `legend`.
"""
