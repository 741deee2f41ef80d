"""Stage 3: the step-through page.

`lesson` says what each step shows, and `document` puts that and the picture into one HTML file.
"""
