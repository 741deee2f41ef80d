"""Training over time.

`recorder` takes `samples` of the `layers` as a model trains. `rules` turn them into `findings`,
and `plane` replays a model of two inputs. `run` is what users hold, and `figure` draws it.
"""
