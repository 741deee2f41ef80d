"""Hypothesis strategies for the inputs of a check, and for whole functions."""
