"""The stated limits. Both ends check them before they allocate anything."""

from bitlogit.errors import InputError

MAX_DIM = 1024
"""Coefficients, with the intercept and dummies. A Hessian triangle of this size fits in one frame."""
MAX_BITS = 4096
MAX_SIGNAL = 50
MAX_EPSILON = 50
MAX_NODES = 256
MAX_ROWS = 10**12
MAX_ROWS_PER_MESSAGE = 2**16
MAX_FRAME_BYTES = 2**20 + 2**16


def require_range(option: str, value: float, least: float, most: float) -> None:
    """Refuse a value outside [least, most], or NaN."""
    if not least <= value <= most:
        raise InputError(f"{option} is {value:,}, but must be from {least:,} to {most:,}.")
