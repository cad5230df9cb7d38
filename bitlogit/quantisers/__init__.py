"""Quantisers: unbiased codes of a fixed number of bits for a vector."""

from bitlogit.protocol.plugins import load_plugin
from bitlogit.quantisers.base import Code, NormLaw, Plan, Quantiser

__all__ = ["DEFAULT_QUANTISER", "QUANTISERS", "Code", "NormLaw", "Plan", "Quantiser", "load_quantiser"]

DEFAULT_QUANTISER = "spherical"
QUANTISERS = {
    "spherical": "bitlogit.quantisers.spherical:QUANTISER",
    "eden": "bitlogit.quantisers.eden:QUANTISER",
    "dither": "bitlogit.quantisers.dither:QUANTISER",
}


def load_quantiser(name: str | None) -> Quantiser:
    quantiser: Quantiser = load_plugin("quantiser", name or DEFAULT_QUANTISER, QUANTISERS)
    return quantiser
