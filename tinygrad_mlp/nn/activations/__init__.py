"""Activations, each as a function and as a module."""
