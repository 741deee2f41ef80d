"""Stage 3: a disagreement is traced to one op, or explained, and put into words."""
