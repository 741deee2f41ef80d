"""What the engine needs besides calculus. Nothing here imports the rest of the package."""
