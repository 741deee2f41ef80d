"""Containers of layers, and two ready-made networks."""
