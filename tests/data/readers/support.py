"""A table's columns as plain lists, however it was given."""

import os

import numpy as np
import pytest

from bitlogit.data.readers.files import TableFile
from bitlogit.data.readers.memory import TableInMemory
from bitlogit.data.readers.reading import Reading
from bitlogit.errors import InputError


def table_of(site, label="y", **reading):
    tabular = TableFile(site) if isinstance(site, os.PathLike) else TableInMemory(site)
    return tabular.table(Reading(label, **reading))


def cells(column):
    """None where a cell is missing."""
    values = column.read(range(column.rows)).tolist()
    if column.is_text:
        return [None if code < 0 else column.levels[code] for code in values]
    return [None if np.isnan(value) else value for value in values]


def read(site, **reading):
    return {name: cells(column) for name, column in table_of(site, **reading).columns.items()}


def refusal(site, **reading):
    """What may leave a node, and what the rows' owner sees."""
    with pytest.raises(InputError) as raised:
        table_of(site, **reading)
    return str(raised.value), str(raised.value.revealed())
