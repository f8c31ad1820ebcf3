"""The estimator contract: options, input, results and files, once for every family."""
