"""Formulas, from running the forward functions and rules of a graph on symbols."""
