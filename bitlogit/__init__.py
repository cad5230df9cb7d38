"""Logistic regression on data that stays on its nodes, over links that carry a few bits a row."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from bitlogit.api.result import (
        Coefficient,
        Comparison,
        Description,
        FitResult,
        NotConvergedError,
        Traffic,
        Validation,
        compare,
        load,
    )
    from bitlogit.api.runs import describe, fit, schema, simulate, validate
    from bitlogit.api.study import Study, connect
    from bitlogit.errors import BitlogitError, InputError

__all__ = [
    "BitlogitError",
    "Coefficient",
    "Comparison",
    "Description",
    "FitResult",
    "InputError",
    "NotConvergedError",
    "Study",
    "Traffic",
    "Validation",
    "compare",
    "connect",
    "describe",
    "fit",
    "load",
    "schema",
    "simulate",
    "validate",
]


def __getattr__(name: str) -> Any:
    """Load the API on first use, so that commands can set up BLAS before NumPy starts."""
    if name == "device":
        return import_module("bitlogit.device")
    if name not in __all__:
        raise AttributeError(f"module 'bitlogit' has no attribute {name!r}")
    homes = (
        import_module(f"bitlogit.{module}") for module in ("errors", "api.result", "api.runs", "api.study")
    )
    return next(getattr(home, name) for home in homes if hasattr(home, name))


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
