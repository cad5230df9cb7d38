"""The scheme of a run, and its settings."""

from dataclasses import dataclass, field

from bitlogit.errors import InputError
from bitlogit.protocol import Budget, Kind
from bitlogit.protocol.limits import MAX_BITS, MAX_EPSILON, MAX_ROWS_PER_MESSAGE, require_range
from bitlogit.protocol.plugins import Parameters


@dataclass(frozen=True)
class Options:
    scheme: str
    bits: int | None = None
    quantiser: str | None = None
    average: bool = False
    rows_per_message: int = 1
    l2: float = 0.0
    epsilon: float | None = None
    unknown_law: bool = False  # the estimator isn't told a synthetic design
    robust: bool = False
    firth: bool = False
    parameters: Parameters = field(default_factory=dict, hash=False)  # a plug-in's own

    def __post_init__(self) -> None:
        if self.bits is not None:
            require_range("`bits`", self.bits, 1, MAX_BITS)
        require_range("`rows_per_message`", self.rows_per_message, 1, MAX_ROWS_PER_MESSAGE)
        require_range("`l2`", self.l2, 0, 10**12)
        if self.average and self.rows_per_message > 1:
            raise InputError("`average` and `rows_per_message` are different budgets. Choose one.")
        if self.epsilon is not None:
            require_range("`epsilon`", self.epsilon, 0.01, MAX_EPSILON)
            if self.average or self.rows_per_message > 1:
                raise InputError(
                    "`epsilon` needs k bits from each row. Drop `average` and `rows_per_message`."
                )

    @property
    def needs(self) -> list[str]:
        """What a scheme must list in `takes` to honour these settings."""
        given = [
            name.replace("_", "-")
            for name in ("quantiser", "average", "l2", "epsilon", "unknown_law", "robust", "firth")
            if getattr(self, name)
        ]
        return given + ["rows-per-message"] * (self.rows_per_message > 1)

    @property
    def budget(self) -> Budget:
        """The budget of this run's row messages."""
        kind = Kind.AVERAGE if self.average else Kind.BATCH if self.rows_per_message > 1 else Kind.STRICT
        return Budget(kind, self.bits or 0, self.rows_per_message, self.epsilon)
