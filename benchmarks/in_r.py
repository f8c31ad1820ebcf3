"""A contender that runs in R. It needs Rscript on the PATH, with the peer's package."""

import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from scipy import sparse

_SCRIPT = """
suppressMessages(library({library}))
threads <- {threads}
column <- function(name, levels) {{
  values <- readBin(name, "double", file.size(name) / 8)
  if (levels) factor(values, seq_len(levels) - 1) else values
}}
frame <- function(part, levels) {{
  columns <- Map(column, paste0(part, seq_along(levels) - 1), levels)
  setNames(as.data.frame(columns), paste0("x", seq_along(levels) - 1))
}}
dense <- function(part, width) matrix(column(part, 0), ncol = width, byrow = TRUE)
sparse <- function(part, dims) {{
  entries <- dense(part, 3)
  Matrix::sparseMatrix(entries[, 1], entries[, 2], x = entries[, 3], dims = dims, index1 = FALSE)
}}
X <- {X}; X_test <- {X_test}; y <- column("y", 0)
peak <- function() as.numeric(gsub("\\\\D", "", grep("VmHWM", readLines("/proc/self/status"), value = TRUE))) / 1000
best <- function(call) {{
  times <- c()
  while (sum(times) < (if (length(times) > 1) {seconds} else {slow_seconds}) && length(times) < {repeats}) {{
    start <- Sys.time(); call(); times <- c(times, as.numeric(Sys.time() - start, units = "secs"))
  }}
  min(times)
}}
before <- peak()
fit <- best(function() {{ model <<- NULL; model <<- {{ {fit} }} }})
predicting <- best(function() predicted <<- {{ {predict} }})
writeBin(c(fit, predicting, peak(), before, as.numeric(predicted)), "result")
"""


@dataclass(frozen=True)
class RPeer:
    """`fit_code` makes a model from the data frame X (x0, x1, ...), the numbers y, and `threads`.

    `predict_code` gives numbers, or classes counted from 0, from `model` and X_test. Categoricals become factors.
    With `takes_matrix`, X and X_test are matrices, dense or sparse.
    """

    library: str
    fit_code: str
    predict_code: str
    takes_matrix: bool = False

    def run(self, data, **settings):
        """Seconds to fit and to predict, peak megabytes after and before, and the predictions."""
        if not shutil.which("Rscript"):
            raise ModuleNotFoundError(name="R")
        with TemporaryDirectory() as folder:
            np.asarray(data["y"], float).tofile(Path(folder, "y"))
            write = _write_matrix if self.takes_matrix else _write
            readers = {part: write(data[part], Path(folder), part) for part in ("X", "X_test")}
            script = _SCRIPT.format(
                library=self.library, fit=self.fit_code, predict=self.predict_code, **readers, **settings
            )
            Path(folder, "peer.R").write_text(script)
            done = subprocess.run(["Rscript", "peer.R"], cwd=folder, capture_output=True, text=True)
            if "there is no package called" in done.stderr:
                raise ModuleNotFoundError(name=f"R's {self.library}")
            if done.returncode:
                raise ValueError(done.stderr)
            result = np.fromfile(Path(folder, "result"))
        return *result[:4], result[4:]


def _write_matrix(matrix, folder, part):
    """Returns the R code that reads it."""
    if not sparse.issparse(matrix):
        np.asarray(matrix, float).tofile(folder / part)
        return f'dense("{part}", {matrix.shape[1]})'
    entries = matrix.tocoo()
    np.column_stack([entries.row, entries.col, entries.data]).astype(float).tofile(folder / part)
    return f'sparse("{part}", c{matrix.shape})'


def _write(table, folder, part):
    """Returns the R code that reads it, which has each column's number of levels, or 0."""
    levels = []
    for place, (_, column) in enumerate(pd.DataFrame(table).items()):
        is_factor = column.dtype == "category"
        values = column.cat.codes.where(column.notna()) if is_factor else column
        values.to_numpy(float).tofile(folder / f"{part}{place}")
        levels.append(len(column.cat.categories) if is_factor else 0)
    return f'frame("{part}", c({", ".join(map(str, levels))}))'
