"""The descriptions of the parameters that the docstrings of this package share."""

from islay.docstrings import fill_docstring

fill_selection_docstring = fill_docstring(
    model="""
        model : estimator
            One of islay's estimators, or any scikit-learn classifier, regressor or Pipeline. It is copied, and not
            changed. The `missing` and `n_jobs` of one of islay's apply to the whole run.""",
    ranking_metric="""
        metric : str, default=None
            The error to minimise, which is any metric of `cross_validate`. By default it is "log_loss" for
            classification and "rmse" for regression.""",
    positive="""
        positive : str, number or bool, default=None
            The positive class, for thresholds, rates, F1 and the AUCs. By default it is the model's, or else the later
            of two levels.""",
    weight_type="""
        weight_type : {"frequency", "precision", "sampling"}, default=None
            What `sample_weight` means. By default it is the model's. Precisions and sampling weights are scaled to a
            mean of 1 before any model gets them.""",
    unseen="""
        unseen : {"average", "raise"}, default="average"
            What the returned model does with a level that it has not seen. The folds always use "average".""",
    folds="""
        cv : int, "loo", splitter or iterable of pairs, default=None
            The number of folds, "loo" for leave-one-out, a scikit-learn splitter, or pairs of training and test
            positions. By default there are 10 folds, or in `compare` 5 if there are 5,000 rows or groups or more.
        repeats : int, default=1
            How many times to draw the folds.
        stratify : bool, default=True
            Whether each fold gets its proportion of each class.
        groups : str or array-like of shape (n_samples,), default=None
            The rows' groups, or the name of the column that holds them. The rows of a group stay in one fold.
        ordered : bool, str or array-like of shape (n_samples,), default=False
            The rows' times, the name of the column that holds them, or True if the rows are in time order. Each fold is
            then predicted by a fit to earlier rows.""",
    random_state="""
        random_state : int, RandomState or None, default=0
            The seed of the folds.""",
    threshold="""
        threshold : float, default=None
            A row is predicted positive if its probability of the positive class, or else its score, is above this. By
            default the classes are those of the model's `predict`.""",
    other_positive="""
        positive : str, number or bool, default=None
            The class to set against all the others. By default it is the assessment's positive class.""",
    figure="""
        matplotlib.figure.Figure
            The figure, which a notebook displays and `savefig` writes to a file.""",
    summary="""
        Summary
            It prints as text, displays as HTML in a notebook, and has `to_dict` for JSON.""",
)
