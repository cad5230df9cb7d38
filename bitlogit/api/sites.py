"""What a caller may pass as a site, and how it becomes a shard."""

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

import numpy as np
from numpy.typing import ArrayLike

from bitlogit.data.shard import FileShard, MemoryShard, TableShard
from bitlogit.data.site_names import name_files
from bitlogit.errors import InputError
from bitlogit.protocol.limits import MAX_NODES, require_range

TRANSPOSE_ROWS = 512
"""Rows that stay in cache while they are turned into columns."""


@runtime_checkable
class DataFrame(Protocol):
    """What is used of a data frame, so that no library of them is imported."""

    @property
    def columns(self) -> Iterable[Any]: ...

    def __getitem__(self, name: Any, /) -> Any: ...


Features = DataFrame | Mapping[str, ArrayLike] | ArrayLike
Site = str | os.PathLike[str] | DataFrame | Mapping[str, ArrayLike] | tuple[Features, ArrayLike]
"""A file, a table that holds the label, or a pair (features, labels)."""


def open_sites(sites: Sequence[Site] | Mapping[str, Site], label: str) -> dict[str, TableShard]:
    if isinstance(sites, str) or not isinstance(sites, Sequence | Mapping):
        raise InputError("The sites must be a list, or a mapping from their names. For one, pass [site].")
    require_range("The number of sites", len(sites), 1, MAX_NODES)
    return {str(name): _open_site(str(name), site, label) for name, site in _name(sites).items()}


def open_table(table: str | os.PathLike[str] | Features) -> TableShard:
    return FileShard(table) if isinstance(table, str | os.PathLike) else MemoryShard(named_columns(table))


def named_columns(features: Features) -> dict[str, Any]:
    """A matrix's columns are named x1, x2 and so on."""
    if isinstance(features, DataFrame | Mapping):
        names = list(features.columns if isinstance(features, DataFrame) else features)
        if len(set(map(str, names))) < len(names):
            raise InputError("Two columns have one name. Rename or drop one of them.")
        return {str(name): features[name] for name in names}
    matrix = np.asarray(features)
    if matrix.ndim != 2:
        raise InputError(f"The features have shape {matrix.shape}, but must be (rows, columns).")
    columns = matrix.T
    if not columns.flags.c_contiguous:  # read column by column, it would cross all of memory for each
        columns = np.empty(columns.shape, matrix.dtype)
        for start in range(0, len(matrix), TRANSPOSE_ROWS):
            columns[:, start : start + TRANSPOSE_ROWS] = matrix[start : start + TRANSPOSE_ROWS].T
    return {f"x{number}": column for number, column in enumerate(columns, 1)}


def _name(sites: Sequence[Site] | Mapping[str, Site]) -> Mapping[str, Site]:
    """Files are checked and named as `bitlogit fit` does it, so that one seed gives both the same answer."""
    given = sites.values() if isinstance(sites, Mapping) else sites
    files = name_files([Path(site) for site in given if isinstance(site, str | os.PathLike)])
    if isinstance(sites, Mapping):
        return sites
    numbered = {f"site-{number:0{len(str(len(sites)))}}": site for number, site in enumerate(sites, 1)}
    return files if len(files) == len(sites) else numbered


def _open_site(name: str, site: Site, label: str) -> TableShard:
    try:
        if isinstance(site, str | os.PathLike | DataFrame | Mapping):
            return open_table(site)
        if not isinstance(site, tuple) or len(site) != 2:
            raise InputError("A site must be a path, a data frame, a dict of columns or (features, labels).")
        columns = named_columns(site[0])
        if label in columns:
            raise InputError(f"The features have a column {label!r}. Drop it, or pass another label.")
        return MemoryShard({**columns, label: site[1]})
    except InputError as error:
        raise InputError(f"{name}: {error}") from None
