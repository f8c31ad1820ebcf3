"""Every family that the runner knows, by the name that the command takes."""

from benchmarks import classical, gam, knn, svm, trees

FAMILIES = {
    "svm": svm.KERNEL,
    "linear-svm": svm.LINEAR_KERNEL,
    "classical": classical.FAMILY,
    "knn": knn.FAMILY,
    "gam": gam.FAMILY,
    "forests": trees.FORESTS,
    "boosting": trees.BOOSTING,
}
