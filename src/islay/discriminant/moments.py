"""Class means, and the scatter about them, merged over blocks of rows."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy import sparse

from islay.design.rows import Block, Rows, add_each
from islay.errors import DataError
from islay.glm import factor


@dataclass(frozen=True)
class Moments:
    """`triangles[k]` is R with R'R the scatter of class k, or of all classes if there is only one."""

    means: np.ndarray
    triangles: list[np.ndarray]


def class_moments(rows: Rows, totals: np.ndarray, is_pooled: bool) -> Moments:
    """Sums are taken about a sample's means, so that taking away the true means cancels few digits."""
    classes = len(totals)
    sample = rows.sample(max(256, 16 * classes))
    counts = np.bincount(sample.y, minlength=classes)
    sums = _class_sums(sample._replace(weights=None), sample.X - sample.X[0], classes)
    guess = sample.X[0] + sums / np.maximum(counts, 1)[:, None]
    # Where 0 lies within every class's spread it serves as well, and spares a copy of each block.
    if counts.all() and (np.abs(guess) <= 4 * np.abs(sample.X - guess[sample.y]).mean(axis=0)).all():
        guess = np.zeros_like(guess)

    def block_sums(block: Block) -> tuple[np.ndarray, np.ndarray]:
        residual = _about(guess, block)
        with np.errstate(over="ignore", invalid="ignore"):
            grams = [part.T @ part for part in _groups(block, residual, classes, is_pooled)]
        return _class_sums(block, residual, classes), np.array(grams)

    sums, grams = rows.fold(block_sums, add_each)
    shifts = sums / totals[:, None]
    with np.errstate(over="ignore", invalid="ignore"):
        scatters = grams - (shifts.T @ sums if is_pooled else shifts[:, :, None] * sums[:, None, :])
    means = guess + shifts
    has_digits = (np.diagonal(scatters, 0, 1, 2) > 1e-4 * np.diagonal(grams, 0, 1, 2)).all()
    triangles = [factor.tame_cholesky(scatter) if has_digits else None for scatter in scatters]
    if all(triangle is not None for triangle in triangles):
        return Moments(means, triangles)  # type: ignore[arg-type]
    exact = rows.fold(
        lambda block: [factor.qr_factor(part) for part in _groups(block, _about(means, block), classes, is_pooled)],
        lambda first, second: list(map(factor.merge_factors, first, second)),
    )
    if not all(np.isfinite(triangle).all() for triangle in exact):
        raise DataError("Some values are too large to compute with. Use larger units.")
    return Moments(means, exact)


def _about(means: np.ndarray, block: Block) -> np.ndarray:
    if not means.any():
        return block.X
    residual = means.take(block.y, axis=0)
    return np.subtract(block.X, residual, out=residual)


def _class_sums(block: Block, values: np.ndarray, classes: int) -> np.ndarray:
    if classes <= 12:
        return block.weighted(1.0 * (block.y == np.arange(classes)[:, None])) @ values
    members = block.weighted(np.ones(len(values))), block.y, np.arange(len(values) + 1)
    return sparse.csc_array(members, shape=(classes, len(values))) @ values


def _groups(block: Block, residual: np.ndarray, classes: int, is_pooled: bool) -> list[np.ndarray]:
    """Weighted rows: all together, or class by class."""
    if block.weights is not None:
        residual = residual * np.sqrt(block.weights)[:, None]
    if is_pooled:
        return [residual]
    ordered = residual.take(np.argsort(block.y.astype(np.int16), kind="stable"), axis=0)
    edges = np.r_[0, np.cumsum(np.bincount(block.y, minlength=classes))]
    return [ordered[start:stop] for start, stop in pairwise(edges)]
