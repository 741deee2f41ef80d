"""Layers, each as a module and most as a function too."""
