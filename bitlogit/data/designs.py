"""The five synthetic designs: how their rows are drawn."""

import math
from dataclasses import dataclass

import numpy as np

from bitlogit.arrays import Floats, sigmoid
from bitlogit.caching import cached_property
from bitlogit.errors import InputError
from bitlogit.protocol.limits import MAX_DIM, require_range

DESIGNS = ("class-conditional", "uniform", "gaussian", "laplace", "student-t")
SIGN_DESIGNS = DESIGNS[:2]


@dataclass(frozen=True)
class Design:
    """X = L·U, where U has independent unit-variance entries and L·Lᵀ has entries correlation^|i−j|.

    The class-conditional design is apart: Y is a fair coin, and the products Y·X_j are independent signs
    with mean tanh(θ_j / 2). In all five, Y given X is logistic in θᵀX, with no intercept.
    """

    name: str
    dim: int
    correlation: float = 0.0
    degrees: float = 5.0  # of freedom, for student-t

    def __post_init__(self) -> None:
        if self.name not in DESIGNS:
            raise InputError(f"There is no design {self.name!r}. Choose from {', '.join(DESIGNS)}.")
        require_range("`dim`", self.dim, 1, MAX_DIM)
        require_range("`correlation`", self.correlation, -0.999, 0.999)
        require_range("`degrees`", self.degrees, 2.1, 100)
        if self.correlation and self.name in SIGN_DESIGNS:
            raise InputError(f"The {self.name} design has ±1 columns, and takes no `correlation`.")

    @cached_property
    def covariance(self) -> Floats:
        """Σ, (dim, dim)."""
        index = np.arange(self.dim)
        covariance: Floats = np.power(float(self.correlation), np.abs(index[:, None] - index))
        return covariance

    @cached_property
    def mixing(self) -> Floats:
        """L, the Cholesky factor of Σ, which an autoregression has in closed form."""
        mixing = np.tril(self.covariance)
        mixing[:, 1:] *= math.sqrt(1 - self.correlation**2)
        mixing[np.abs(mixing) < 1e-12] = 0  # subnormal numbers would slow every product
        return mixing

    def draw_theta(self, signal: float, seed: int) -> Floats:
        """A uniform direction, scaled so that √(θᵀΣθ) is `signal`."""
        direction = np.random.default_rng(seed).standard_normal(self.dim)
        return direction * (signal / math.sqrt(direction @ self.covariance @ direction))

    def draw(self, theta: Floats, rows: int, seed: int) -> tuple[Floats, Floats]:
        """float32 features (rows, dim) and 0/1 labels (rows,)."""
        generator = np.random.Generator(np.random.SFC64(seed))
        theta, shape = theta.astype(np.float32), (rows, self.dim)
        chance = generator.random(rows, np.float32)
        if self.name == "class-conditional":
            labels = chance < 0.5
            agrees = generator.random(shape, np.float32) < sigmoid(theta)
            return _signs(agrees == labels[:, None]), labels.astype(np.float32)
        features = self._draw_independent(generator, shape)
        if self.correlation:
            features = features @ self.mixing.T.astype(np.float32)
        return features, (chance < sigmoid(features @ theta)).astype(np.float32)

    def _draw_independent(self, generator: np.random.Generator, shape: tuple[int, int]) -> Floats:
        if self.name == "gaussian":
            return generator.standard_normal(shape, np.float32)
        if self.name == "student-t":
            return (generator.standard_t(self.degrees, shape) * math.sqrt(1 - 2 / self.degrees)).astype("f4")
        signs = _signs(generator.integers(0, 2, shape, np.bool_))
        if self.name == "laplace":
            return signs * generator.standard_exponential(shape, np.float32) * np.float32(math.sqrt(0.5))
        return signs


def _signs(positive: np.typing.NDArray[np.bool_]) -> Floats:
    return (2 * positive.view(np.int8) - 1).astype(np.float32)
