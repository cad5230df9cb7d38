"""Fleets whose devices come in other orders than a random one, in one process: how often each is stopped,
and how far from the pooled fit those are that aren't.

    python -m benchmarks.fleet_order [RUNS]
"""

import sys
from collections.abc import Callable, Iterator

import numpy as np

import bitlogit
from bitlogit.arrays import Floats, sigmoid
from bitlogit.data.spec import TableSpec
from bitlogit.engine.job import Job
from bitlogit.engine.result import Result
from bitlogit.engine.run import run_job
from bitlogit.protocol import Block, Frame, Request
from bitlogit.protocol.ledger import Ledger
from bitlogit.protocol.packing import pack
from bitlogit.schemes.options import Options
from bitlogit.schemes.score.learning.query import PlanQuery

DEVICES, BITS, THETA = 50_000, 8, np.array([-0.5, *[5**-0.5] * 5])
SCHEMA = 'label = "y"\nclasses = ["0", "1"]\n[columns]\n' + "".join(
    f"x{column} = {{ range = [-8, 8], scale = 1 }}\n" for column in range(1, len(THETA))
)
ORDERS: dict[str, Callable[[Floats, Floats, Floats], Floats]] = {
    "random": lambda x, y, noise: noise,
    "by label": lambda x, y, noise: y,
    "by label plus noise of 1": lambda x, y, noise: y + noise,
    "by label plus noise of 5": lambda x, y, noise: y + 5 * noise,
    "by label plus noise of 20": lambda x, y, noise: y + 20 * noise,
    "by a column": lambda x, y, noise: x,
    "by a column plus noise of 2": lambda x, y, noise: x + 2 * noise,
    "5% first, with a label 1 logit likelier": lambda x, y, noise: np.sign(noise + 1.9 - 0.5 * y),
    "5% first, with a label half a logit likelier": lambda x, y, noise: np.sign(noise + 1.75 - 0.24 * y),
    "1% first, with a label 1 logit likelier": lambda x, y, noise: np.sign(noise + 2.55 - 0.4 * y),
}
"""When a device comes, from its first column, its label and a standard normal number."""


class InOrder:
    """A fleet as a transport with no sockets. Each round takes the next rows."""

    def __init__(self, features: Floats, labels: Floats) -> None:
        self._features, self._labels = features, labels
        self.names, self.sizes, self.ledger, self.ended = ["devices"], {0: len(labels)}, Ledger(), False
        self.lost: set[int] = set()

    def ask(self, request: Request) -> Iterator[Frame]:
        rows = np.array(request.spans[0], np.uint64)
        encode = PlanQuery.from_state(request.state).encoder(request.budget)
        bits = encode(Block(self._features[rows], self._labels[rows], 0, 0, request.seed, rows))
        self.ended = request.spans[0].stop == len(self._labels)
        yield Frame(0, 0, bits.size, pack(bits), rows.tobytes())


def run(order: str, seed: int) -> tuple[Result, float]:
    """The result, and if it converged its worst distance from the pooled fit, in its standard errors."""
    generator = np.random.default_rng(seed)
    features = generator.standard_normal((DEVICES, len(THETA)), np.float32)
    features[:, 0] = 1
    labels = (generator.random(DEVICES) < sigmoid(features @ THETA)).astype(np.float32)
    rows = np.argsort(
        ORDERS[order](features[:, 1], labels, generator.standard_normal(DEVICES)), kind="stable"
    )
    result = run_job(
        Job(Options("score", BITS), TableSpec(schema=SCHEMA), seed), InOrder(features[rows], labels[rows])
    )
    if not result["converged"]:
        return result, np.nan
    pooled = bitlogit.fit(
        {"all": {"y": labels} | {f"x{n}": features[:, n] for n in range(1, len(THETA))}}, "y"
    )
    pairs = zip(result["coefficients"], pooled.coefficients.values(), strict=True)
    return result, max(abs(ours["estimate"] - theirs.estimate) / ours["std_error"] for ours, theirs in pairs)


def main() -> None:
    runs = int(sys.argv[1]) if sys.argv[1:] else 20
    for order in ORDERS:
        results, errors = zip(*(run(order, seed) for seed in range(runs)), strict=True)
        reasons = [result["reason"] for result in results if result["reason"]]
        named = sum(reason.startswith("The messages that came early") for reason in reasons)
        others = (
            f"; the others are within {np.nanmax(errors):.1f} standard errors" if len(reasons) < runs else ""
        )
        print(f"{order}: {len(reasons)} of {runs} stopped, {named} for their order{others}", flush=True)


if __name__ == "__main__":
    main()
