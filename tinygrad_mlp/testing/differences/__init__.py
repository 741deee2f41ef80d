"""Stage 2: a problem's gradient is compared with finite differences.

`comparison` picks directions, `direction` measures the slope along one, and `verdict` judges it.
"""
