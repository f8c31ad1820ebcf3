import numpy as np
import pandas as pd

import islay
from islay.cli.fitted_model import FittedModel
from islay.cli.predicting import PredictionRequest


def test_probabilities_that_tie_by_rounding_leave_the_predicted_class_as_it_is():
    table = pd.DataFrame({"x": [-3.0, -1.0, 1.0, 3.0], "y": list("aabb")})
    model = islay.LDA("y ~ x").fit(table)
    rows = pd.DataFrame({"x": [2.0, 1e-20, -2.0, -1e-20]})
    request = PredictionRequest(FittedModel(model), True, False, None, (), None, None, None)
    result = request.predict(rows).table
    assert np.flatnonzero(result["probability_a"] == result["probability_b"]).tolist() == [1, 3]
    assert result["prediction"].tolist() == model.predict(rows).tolist() == list("bbaa")
