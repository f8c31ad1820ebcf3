"""Interventional Shapley values, which split a prediction among the predictors.

For a row x and a set S of predictors, v(S) is the model's mean over the background rows z, with the predictors in S
taken from x and the others from z. Predictor j's value is its gain v(S + j) - v(S), averaged over all the orders in
which the p predictors can join S. The values add up to f(x) less the baseline, which is the mean of f(z).

See Štrumbelj and Kononenko (2014), Explaining prediction models and individual predictions with feature contributions.
"""
