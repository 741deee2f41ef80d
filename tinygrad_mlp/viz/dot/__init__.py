"""Stage 2: the picture.

`source` writes a graph as DOT text, `cards` writes its nodes' labels, and `render` runs Graphviz.
"""
