"""Schemes: what a node sends, and what the coordinator makes of it."""

from functools import cache

from bitlogit.protocol.plugins import load_plugin
from bitlogit.schemes.fit import Fit
from bitlogit.schemes.scheme import Scheme
from bitlogit.schemes.task import Task

__all__ = ["SCHEMES", "Fit", "Scheme", "Task", "load_scheme"]

SCHEMES = {
    "grouped": "bitlogit.schemes.grouped:SCHEME",
    "moment": "bitlogit.schemes.moment:SCHEME",
    "score": "bitlogit.schemes.score:SCHEME",
    "pooled": "bitlogit.schemes.pooled:SCHEME",
}


@cache
def load_scheme(name: str) -> Scheme:
    scheme: Scheme = load_plugin("scheme", name, SCHEMES)
    return scheme
