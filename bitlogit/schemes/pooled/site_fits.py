"""Each site's own estimates, to set beside the pooled ones.

A large site's come from the sums that it has sent: one Newton step from the pooled fit. A site for which it
costs next to nothing fits its own rows, since one step is a poor guide at a small site.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from bitlogit.arrays import Floats
from bitlogit.glm.logistic import evaluate
from bitlogit.glm.newton import Evaluation, minimise
from bitlogit.glm.roots import column_norms, invert, root_of
from bitlogit.protocol import Block, Kind
from bitlogit.quantisers.entropy import Reader, encode, encode_positive
from bitlogit.randomness import Stream
from bitlogit.schemes.first_look import CodedSum, SiteRows, cheap_rows
from bitlogit.schemes.pooled.objective import Objective, Point
from bitlogit.schemes.pooled.queries import require_vectors

SiteFit = tuple[Floats, Floats]

PULL = 1e-6
"""The precision of a prior about the pooled fit, which keeps a separated or aliased column finite."""
LARGEST_ERROR = 30.0
"""Of a standardised coefficient. A larger one is that prior's, so the site's rows give no estimate."""
PRECISION = 0.01
"""Of an estimate, in its standard errors; and of those, relative."""
MOST_STEPS = 30


@dataclass(frozen=True)
class OwnFit(CodedSum[SiteFit]):
    theta: Floats  # (dim,): where to start
    penalty: Floats | None = None  # (dim,)
    kind: ClassVar[Kind] = Kind.SUMS
    discloses: ClassVar[str] = "the coefficients that the site's rows alone give, and their standard errors"

    def __post_init__(self) -> None:
        require_vectors(self.theta, self.penalty)
        if self.penalty is not None and not np.all((self.penalty >= 0) & np.isfinite(self.penalty)):
            raise ValueError

    def answer(self, blocks: Iterable[Block]) -> bytes:
        start, rows = self.theta.astype(np.float64), SiteRows(blocks, len(self.theta))
        penalty = 0 * start if self.penalty is None else self.penalty

        def penalised(theta: Floats) -> Evaluation:
            return evaluate(rows, theta).with_prior(theta, penalty + PULL, start * PULL / (penalty + PULL))

        solution = minimise(penalised, start, tolerance=PRECISION / 10, most_steps=MOST_STEPS)
        errors = column_norms(invert(solution.evaluation.root).T)
        known = (errors < LARGEST_ERROR) & solution.converged
        coded = encode_positive(errors[known], PRECISION)
        steps = PRECISION * Reader(coded).read_positive(known.sum(), PRECISION)
        return encode(~known) + coded + encode((solution.theta - start)[known], steps)

    def parse(self, reader: Reader, dither: Stream) -> SiteFit:
        known, (theta, errors) = reader.read(len(self.theta)) == 0, np.full((2, len(self.theta)), np.nan)
        errors[known] = reader.read_positive(known.sum(), PRECISION)
        theta[known] = self.theta[known] + reader.read(known.sum(), PRECISION * errors[known])
        return theta, errors


def site_fits(objective: Objective, point: Point) -> tuple[dict[int, SiteFit], list[int]]:
    """By site, and the sites whose fit is only one step."""
    task, penalty = objective.task, objective.penalty
    cheap = {site: span for site, span in objective.spans.items() if len(span) <= cheap_rows(task.dim) / 4}
    query = OwnFit(point.query.theta, penalty if penalty.any() else None)
    fits = dict(task.ask(query, cheap)) if cheap else {}
    stepped = [site for site in objective.spans if site not in cheap]
    for site in stepped:
        sums = point.parts[site]
        assert sums.root is not None
        inverse = invert(root_of(sums.root.T @ sums.root + np.diag(penalty + PULL)))
        errors = column_norms(inverse.T)
        move = -inverse @ ((sums.gradient + penalty * point.theta) @ inverse)
        fits[site] = point.theta + move, np.where(errors < LARGEST_ERROR, errors, np.nan)
    for theta, errors in fits.values():
        errors[: int(task.columns.intercept)] = np.nan
        theta[np.isnan(errors)] = np.nan
    return fits, stepped
