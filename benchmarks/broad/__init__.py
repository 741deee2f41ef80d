"""A broad set of jobs, written as users write them. `formulas` and `networks` hold them."""
