"""Ops in which each element of the result comes from the same element of the operands."""
