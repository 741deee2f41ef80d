"""The bookkeeping behind `lr_scheduler`.

`roster` knows an optimiser's schedules, `saving` carries them through a checkpoint with the help
of `attributes`, and `spent` tells of a schedule that has no rate left to work with.
"""
