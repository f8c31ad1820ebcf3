"""One line for each figure that a report names, by the key of its column."""

METRICS = {
    "accuracy": "The proportion of rows whose class is predicted correctly. Higher is better.",
    "auc": "The probability that a row of a class scores above a row of another. 0.5 is guessing, and 1 is perfect.",
    "balanced_error": "The proportion of each class that is missed, averaged over the classes. Lower is better.",
    "brier": "The mean squared error of the probabilities. Lower is better.",
    "deviance": "How unlikely the responses are under the predictions. Lower is better.",
    "error": "The proportion of rows whose class is predicted wrongly. Lower is better.",
    "f1": "The harmonic mean of sensitivity and precision. Higher is better.",
    "log_loss": "The mean of minus the log of the true class's probability. It punishes confident mistakes.",
    "mae": "The mean absolute error: how far a prediction is from the response, on average. Lower is better.",
    "mse": "The mean squared error of the predictions. Lower is better.",
    "pooled_auc": "The AUC of all the folds' rows together. 0.5 is guessing, and 1 is perfect.",
    "pr_auc": "The precision, averaged over all thresholds. Guessing gives the class's proportion, and 1 is perfect.",
    "r_squared": "The proportion of the response's variance that the predictions explain. Higher is better.",
    "rmse": "The root mean squared error: the typical size of a miss, in the response's units. Lower is better.",
}

RANKING = {
    "standard_error": "How uncertain the error is, judging by how it varies between folds.",
    "difference": "The error less the lowest, on the same folds.",
    "lower": "With 97.5%, the limits of the difference's 95% interval. It is widened, since folds share training rows.",
    "margin": "The largest difference that counts as a tie. It is about one standard error of the difference.",
}

RATES = {
    "sensitivity": "The proportion of the class's rows that are found.",
    "specificity": "The proportion of the other rows that are not mistaken for the class.",
    "precision": "The proportion of the rows predicted to be of the class that truly are.",
    "flagged": "The proportion of all rows that are above the threshold.",
    "false_positives": "The rows of other classes that are flagged.",
    "false_negatives": "The rows of the class that are missed.",
    "f1": METRICS["f1"],
}

COEFFICIENTS = {
    "estimate": "The change for one unit of the term, or from the baseline level, with the other terms held fixed.",
    "std_error": "How much the estimate would vary between samples.",
    "p_value": "The probability of an estimate so far from 0 if the term had no effect. It ignores model selection.",
    "lower": "With 97.5%, the limits of the estimate's 95% confidence interval.",
}

TUNING = {
    "settings": "The options with the lowest error in the figures below. The saved model has them.",
    "seconds": "The time for all of the model's folds, with tuning and without compiling.",
}
