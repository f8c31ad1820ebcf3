"""Every family that the runner knows, by the name that the command takes."""

from benchmarks import svm

FAMILIES = {"svm": svm.KERNEL, "linear-svm": svm.LINEAR_KERNEL}
