"""A broad set of jobs, written as users write them. `race` lists them."""
