"""A Kalman filter for a positive definite matrix that is measured in its own whitened frame.

The error is kept for each direction, relative to the estimate. A direction that a round shrinks is that much
less well known, so the filter keeps a high gain there until it has found the scale, however poor the guess.
"""

import math
from collections.abc import Sequence

import numpy as np

from bitlogit.arrays import Floats

GUESS_ERROR = 2.0
"""The squared relative error that the guess is credited with, and the most that any direction is."""
LEAST_SHRINK = 0.25
"""A round leaves an eigenvalue this share of itself at least, since rows that it missed may hold the rest."""
LARGEST = 1e12
"""No schema allows a column this many scales wide. Only junk would take the filter further."""


class Spread:
    def __init__(self, guess: Floats) -> None:
        self._root: Floats = np.linalg.cholesky(guess)
        self._errors: Floats = GUESS_ERROR * np.eye(len(guess))  # in the frame that `_root` whitens

    @property
    def matrix(self) -> Floats:
        return self._root @ self._root.T

    @property
    def errors(self) -> Floats:
        """(dim,) rising: the eigenvalues' relative error, if all were as ill known as each direction."""
        errors: Floats = np.sqrt(np.linalg.eigvalsh(self._errors).clip(0, GUESS_ERROR))
        return errors

    def forget(self, kept: float, everywhere: float, along: float, theta: Floats) -> None:
        """Keep only a share of the evidence, then add to the squared errors: all, and that along θ."""
        direction = theta @ self._root
        direction /= max(float(np.linalg.norm(direction)), 1e-300)
        added = everywhere * np.eye(len(theta)) + along * np.outer(direction, direction)
        self._errors = self._errors / kept + added

    def scale_of(self, back: Floats) -> float:
        """The mean eigenvalue, in this frame, of what is the identity in the frame that `back` leads from."""
        return float((np.linalg.solve(self._root, back) ** 2).sum()) / len(back)

    def update(self, measured: Floats, heard: float, foreseen: float) -> Sequence[float]:
        """Returns the highest gain, and the factor by which noise in the old frame grows in the new.

        `heard` and `foreseen` are the measurement's mean square relative error. The gain uses the second,
        since the first would slight the rounds that hold a rare long row.
        """
        squares, axes = np.linalg.eigh(self._errors)
        errors, root = np.sqrt(squares.clip(1e-12, GUESS_ERROR)), self._root @ axes
        gains = 1 / (1 + foreseen / np.outer(errors, errors))
        identity, gain = np.eye(len(root)), np.diag(gains)
        surprise = np.linalg.solve(root, np.linalg.solve(root, measured).T) - identity
        values, vectors = np.linalg.eigh(identity + gains * surprise)
        # An eigenvalue below the noise isn't known yet. The next round, whitened anew, will see it better.
        values = np.maximum(values, 1 - gain.max() * (1 - min(max(math.sqrt(heard) / 2, LEAST_SHRINK), 0.5)))
        left = ((1 - gain) * errors) ** 2 + gain**2 * heard
        self._errors = (vectors.T * left) @ vectors / np.outer(values, values)
        # A direction that has grown much may grow more, since long rows were given less weight.
        self._errors += np.diag(np.log(np.maximum(values / 2, 1)) ** 2)
        self._root = root @ vectors * np.sqrt(values)
        self._root /= max(float(np.abs(self._root).max()) / LARGEST, 1)
        return float(gain.max()), float(np.mean(1 / values))
