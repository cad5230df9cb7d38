"""Telling another machine's rounding from a change, when a request or a result is recomputed."""

import hashlib
import math
import re
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

TOLERANCE = 1e-3
"""How far, relative to its scale, a recomputed value may lie from one that another CPU computed."""
SENTENCES = ("warnings", "reason")
FIGURE = re.compile(r"-?\d[\d,.]*(e[-+]?\d+)?")


def arithmetic() -> str:
    """Equal on two machines if their NumPy, its vector instructions and its BLAS kernels round alike."""
    digest = hashlib.sha256(np.__version__.encode())
    for dtype in (np.float32, np.float64):
        matrix: Any = (997 / np.arange(1.0, 1 + 67 * 19) % 1).reshape(67, 19).astype(dtype)
        gram = matrix.T @ matrix
        solved = np.linalg.solve(gram, matrix[0])
        for probe in (gram, matrix @ solved, matrix @ gram, np.exp(matrix), np.log1p(matrix)):
            digest.update(probe.tobytes())
    return digest.hexdigest()[:16]


def agree(first: Any, second: Any, tolerance: float = TOLERANCE) -> bool:
    """Equal, or for real numbers equal but for rounding."""
    ours, theirs = np.asarray(first), np.asarray(second)
    if ours.dtype.kind != "f" or theirs.dtype.kind != "f" or ours.shape != theirs.shape:
        return np.array_equal(ours, theirs)
    size = np.linalg.norm(ours[np.isfinite(ours)].astype(float))
    return np.allclose(ours, theirs, rtol=0, atol=tolerance * size + 1e-12, equal_nan=True)


def differences(claimed: Any, recomputed: Any, tolerance: float, place: str = "") -> Iterator[str]:
    """The places, such as `coefficients[2].p`, where two JSON values differ by more than rounding."""
    if isinstance(claimed, dict) and isinstance(recomputed, dict):
        for key in recomputed | claimed:
            inner = f"{place}.{key}".lstrip(".")
            if key not in claimed or key not in recomputed:
                yield inner
            elif not _entries_agree(key, claimed, recomputed, tolerance):
                yield from differences(claimed[key], recomputed[key], tolerance, inner)
    elif isinstance(claimed, list) and isinstance(recomputed, list) and len(claimed) == len(recomputed):
        for index, pair in enumerate(zip(claimed, recomputed, strict=True)):
            yield from differences(pair[0], pair[1], tolerance, f"{place}[{index}]")
    elif isinstance(claimed, str) and isinstance(recomputed, str) and place.startswith(SENTENCES):
        if _without_figures(claimed, tolerance) != _without_figures(recomputed, tolerance):
            yield place
    elif isinstance(claimed, float) and isinstance(recomputed, float):
        if not math.isclose(claimed, recomputed, rel_tol=tolerance):
            yield place
    elif claimed != recomputed:
        yield place


def _entries_agree(key: str, claimed: Mapping[str, Any], ours: Mapping[str, Any], tolerance: float) -> bool:
    """A value near zero, or in a far tail, has no relative precision. It is judged on its own scale."""
    first, second = claimed[key], ours[key]
    if key == "covariance" and np.shape(first) == np.shape(second) and np.ndim(second) == 2:
        first, second = np.array(first, float), np.array(second, float)
        spreads = np.sqrt(np.abs(np.diag(second)))
        near = np.abs(first - second) <= tolerance * np.outer(spreads, spreads)
        return bool(np.all(near | (np.isnan(first) & np.isnan(second))))
    if not (isinstance(first, float) and isinstance(second, float)):
        return False
    if key == "p" and min(first, second) > 0:
        return abs(math.log(first / second)) <= tolerance * (1 - 2 * math.log(second))
    if key.startswith("odds_ratio") and min(first, second) > 0:
        first, second = math.log(first), math.log(second)
    elif key not in ("estimate", "ci_low", "ci_high", "z", "step"):
        return False
    scale = 1 if key in ("z", "step") else ours.get("std_error") or 0
    return abs(first - second) <= tolerance * (scale + abs(second))


def _without_figures(sentence: str, tolerance: float) -> str:
    """Another machine's rounding may change the last digit of a figure in a sentence."""
    return FIGURE.sub("#", sentence) if tolerance >= TOLERANCE else sentence
