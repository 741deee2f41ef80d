"""Stage 2: the picture.

`source` writes a graph as DOT text, with `cards` on its nodes, and `render` runs Graphviz.
"""
