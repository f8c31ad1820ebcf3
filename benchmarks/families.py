"""Every family that the runner knows, by the name that the command takes."""

from benchmarks import (
    bayes_loess,
    classical,
    dependence,
    gam,
    gam_field,
    glm,
    knn,
    lasso,
    model_size,
    selection,
    svm,
    trees,
)

FAMILIES = {
    "svm": svm.KERNEL,
    "linear-svm": svm.LINEAR_KERNEL,
    "classical": classical.FAMILY,
    "glm": glm.FAMILY,
    "lasso": lasso.FAMILY,
    "subsets": model_size.SUBSETS,
    "components": model_size.COMPONENTS,
    "knn": knn.FAMILY,
    "gam": gam.FAMILY,
    "gam-field": gam_field.FAMILY,
    "naive-bayes": bayes_loess.NAIVE_BAYES,
    "loess": bayes_loess.LOESS,
    "tune": selection.TUNE,
    "compare": selection.COMPARE,
    "forests": trees.FORESTS,
    "boosting": trees.BOOSTING,
    "dependence": dependence.FAMILY,
}
