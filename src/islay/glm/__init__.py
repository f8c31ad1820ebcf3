"""Generalized linear models and their inference, computed by blocks of rows. GAMs are built on the same parts.

A GLM (McCullagh and Nelder 1989) says that g(mu) = eta, where mu is the mean response, g the link, and the linear
predictor eta = theta . [1, x - center]. A response of K classes has K - 1 such equations, and any other has one.
Throughout, the loss is half the deviance, the score is minus its gradient, and the information is its Hessian.

    The model      links, families; logit and logit_loops hold the sums that only the logit has
    Fitting        whitening, irls, objective, starting, fitting; least_squares needs no iteration
    Theta, power   negative_binomial, tweedie; scalar maximises over one parameter
    Separation     separation finds it, and causes puts it into words
    Inference      predictor, coefficients, intervals, sandwich, cluster_sums, statistics
"""
