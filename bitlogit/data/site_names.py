"""Naming sites after their files."""

import filecmp
import os
from collections import Counter
from collections.abc import Sequence
from itertools import combinations
from pathlib import Path

from bitlogit.errors import InputError, printable

MAX_NAME = 255


def refuse_identical(paths: Sequence[Path]) -> None:
    """Under a reference or a schema, sites send no sign of a copy. Local files can be compared."""
    for path, other in combinations(paths, 2):
        if filecmp.cmp(path, other, shallow=False):
            raise InputError(
                f"{path} and {other} hold the same rows, which would count twice. "
                "Leave one out, or pass `allow_copies` if they really are so."
            )


def name_files(paths: Sequence[Path]) -> dict[str, Path]:
    """Each file by its bare name or, where those clash, by as much of its path as tells them apart."""
    seen: dict[tuple[int, int], Path] = {}
    for path in paths:
        if not (path.is_file() or path.is_dir()):
            problem = "is not a plain file" if path.exists() else "doesn't exist"
            raise InputError(f"{path} {problem}. Pass a CSV, gzipped CSV or Parquet file for each site.")
        status = path.stat()
        if (inode := (status.st_dev, status.st_ino)) in seen:
            raise InputError(
                f"{seen[inode]} and {path} are one file, whose rows would count twice. Drop one."
            )
        seen[inode] = path
    whole = [Path(os.path.normpath(path.absolute())) for path in paths]
    names = [_site_name(Path(path.name.removesuffix(".gz")).stem or path.name) for path in whole]
    for depth in range(1, max((len(path.parts) for path in whole), default=0) + 1):
        uses = Counter(names)
        names = [
            name if uses[name] == 1 else _site_name(str(Path(*path.parts[-depth:])))
            for name, path in zip(names, whole, strict=True)
        ]
    if len(set(names)) < len(names):
        raise InputError("Two of the files' paths are too alike to name their sites. Rename one.")
    return dict(zip(names, paths, strict=True))


def _site_name(text: str) -> str:
    return printable(text)[-MAX_NAME:]
