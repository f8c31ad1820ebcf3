"""Minimising a penalised loss for the whole table and for every fold's training rows, side by side.

A *fit* is one of those problems. Fit 0 uses all the rows, and fit f leaves out the fold f - 1. Arrays have a first axis
for the fits, so one product with the data serves them all.

A *coordinate* is one coefficient of a standardised column. Column 0 is the intercept's. A multinomial response has a
coefficient for each of its K classes, and that of column j and class k is the coordinate j K + k.

There are three kinds of `Problem`, all of which end in the coordinate descent of `descent_loops`:

- `least_squares` needs only Gram matrices, from one pass over the rows.
- `long_tables` takes Newton steps with Hessians that it seldom computes again, and makes a pass for each gradient.
- `wide_tables` works on the columns themselves, and only on those that the strong rule keeps.
"""
