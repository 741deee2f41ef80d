"""Stage 1: the user's function, arguments and models become a `Problem` on one flat vector."""
