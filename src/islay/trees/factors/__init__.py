"""How trees take a factor of many levels.

Among the many ways to split such a factor in two, one always fits the training rows well, even if the factor is pure
noise. So `screening` first tests, by `anova`, whether it says anything about the response. `encoder` then pools the
levels that have too few rows for a split by sets, and gives their information to the trees as cross-fitted means.
`encoding` is what a fitted model keeps of all that.
"""
