"""Which code a run's frames are meant for. Recomputing, resuming and answering all need the same."""

from bitlogit.data.spec import REVISION
from bitlogit.schemes import load_scheme


def revision(scheme: str, files: bool) -> str:
    """Such as "score 2, tables 2": a fit of files also depends on how they are surveyed."""
    return f"{scheme} {load_scheme(scheme).revision}" + f", tables {REVISION}" * files
