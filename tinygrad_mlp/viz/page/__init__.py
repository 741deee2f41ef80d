"""Stage 3: the two pages, which share `document` and its assets.

`lesson` is the step-through page, which `slides` and `latex` also set. `history` is the page of a
watched run.
"""
