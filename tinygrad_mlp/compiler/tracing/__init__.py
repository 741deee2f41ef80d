"""Stage 1: call the function, and record its NumPy calls as a program on the way.

It is a real call. `inputs` puts `stand_ins` around the real arrays, and `restore` takes them off
again. `dispatch` makes each NumPy call for real, and then gives the `recorder` its `canonical`
form, or an `unknown` one. A `track` ties a real array to its value in the program. `outputs` and
`results` write the code that stores what later calls compute. `trace` drives it all.
"""
