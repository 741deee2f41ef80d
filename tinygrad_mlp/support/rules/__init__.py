"""The special cases of calling a derivative rule: indexing, 0 × ∞, corners and float16."""
