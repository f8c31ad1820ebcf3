"""The bootstrap (section 5.2).

`resampling` draws the rows, `refitting` fits a model to them, `statistic` reads the numbers from each fit, and
`intervals` has the mathematics. `run` joins these, and `result` reports.
"""
