"""Chapter 9: the budget of a support vector classifier, and a radial kernel tuned on a curved boundary."""

import numpy as np
import pandas as pd

import islay

generator = np.random.default_rng(1)
shifts = np.repeat([2, -2, 0], [100, 50, 50])
table = pd.DataFrame(generator.normal(size=(200, 2)) + shifts[:, None], columns=["x1", "x2"])
table["y"] = np.where(shifts == 0, "middle", "outer")
train, test = table[::2], table[1::2]

for budget in (20, 40, 80):  # a larger budget widens the margin
    line = islay.SupportVectorClassifier("y ~ x1 + x2", budget=budget).fit(table[shifts >= 0])
    print(f"budget {budget}: margin {line.margin_:.2f}, {len(line.support_)} support vectors")

grid = {"gamma": [0.1, 0.5, 1, 2, 4], "C": [0.1, 1, 10, 100, 1000]}
tuned = islay.tune(islay.SVMClassifier("y ~ x1 + x2"), train, grid=grid, metric="error")
tuned.plot().savefig("svm-tuning.png", dpi=80)
tuned.best.plot(train).savefig("svm-boundary.png", dpi=80)
print(islay.assess(tuned.best, test))
