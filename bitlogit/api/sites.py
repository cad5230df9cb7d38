"""What a caller may pass as a site, and how it becomes a shard."""

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol

from numpy.typing import ArrayLike

from bitlogit.data.readers.files import TableFile
from bitlogit.data.readers.memory import TableInMemory, is_frame
from bitlogit.data.readers.tables import Tabular
from bitlogit.data.shard import TableShard
from bitlogit.data.site_names import name_files, refuse_identical
from bitlogit.errors import InputError
from bitlogit.protocol.limits import MAX_NODES, require_range


class DataFrame(Protocol):
    """One of pandas, Polars or PyArrow."""

    @property
    def columns(self) -> Iterable[Any]: ...

    def __getitem__(self, name: Any, /) -> Any: ...


Features = DataFrame | Mapping[str, ArrayLike] | ArrayLike
Site = str | os.PathLike[str] | DataFrame | Mapping[str, ArrayLike] | tuple[Features, ArrayLike]
"""A file, a table that holds the label, or a pair (features, labels)."""


def open_sites(
    sites: Sequence[Site] | Mapping[str, Site], label: str, distinct: bool = False
) -> dict[str, TableShard]:
    """`distinct` refuses two files with the same bytes."""
    if isinstance(sites, str) or not isinstance(sites, Sequence | Mapping):
        raise InputError("The sites must be a list, or a mapping from their names. For one, pass [site].")
    require_range("The number of sites", len(sites), 1, MAX_NODES)
    named = _name(sites)
    if distinct:
        refuse_identical([Path(site) for site in named.values() if isinstance(site, str | os.PathLike)])
    return {str(name): _open_site(str(name), site, label) for name, site in named.items()}


def open_table(table: str | os.PathLike[str] | Features, name: str = "") -> TableShard:
    """`name` fills the column `site`."""
    return TableShard(tabular(table), name)


def tabular(table: str | os.PathLike[str] | Features) -> Tabular:
    return TableFile(table) if isinstance(table, str | os.PathLike) else TableInMemory(table)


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
        if isinstance(site, tuple) and len(site) == 2:
            _refuse_other_order(*site)
            return TableShard(TableInMemory(site[0], {label: site[1]}), name)
        if not isinstance(site, str | os.PathLike) and not is_frame(site):
            raise InputError("A site must be a path, a data frame, a dict of columns or (features, labels).")
        return open_table(site, name)
    except InputError as error:
        raise error.at(name) from None


def _refuse_other_order(features: Any, labels: Any) -> None:
    """Rows are joined by position, where a user of pandas may expect them to be joined by index."""
    if hasattr(features, "iloc") and hasattr(labels, "iloc") and len(features) == len(labels):
        own, theirs = features.index, labels.index
        if not own.equals(theirs) and set(own) == set(theirs):
            raise InputError(
                "The features and the labels have the same index in different orders. Pass "
                "labels.loc[features.index] to join them by index, or labels.to_numpy() to join by position."
            )
