"""Every family that the runner knows, by the name that the command takes."""

from benchmarks import bayes_loess, classical, gam, glm, knn, selection, svm, trees

FAMILIES = {
    "svm": svm.KERNEL,
    "linear-svm": svm.LINEAR_KERNEL,
    "classical": classical.FAMILY,
    "glm": glm.FAMILY,
    "knn": knn.FAMILY,
    "gam": gam.FAMILY,
    "naive-bayes": bayes_loess.NAIVE_BAYES,
    "loess": bayes_loess.LOESS,
    "tune": selection.TUNE,
    "compare": selection.COMPARE,
    "forests": trees.FORESTS,
    "boosting": trees.BOOSTING,
}
