"""A model spec from public rows at the coordinator, so that the sites need only count theirs."""

import numpy as np

from bitlogit.arrays import Floats
from bitlogit.data.answers import read_levels, read_location, summarise
from bitlogit.data.matrix import Matrix
from bitlogit.data.model_spec import ModelSpec
from bitlogit.data.pooling import Described, pool_model
from bitlogit.data.readers.files import TableFile
from bitlogit.data.readers.tables import Tabular
from bitlogit.data.sample import Sample
from bitlogit.data.selection import Selection
from bitlogit.data.survey import require_categorical
from bitlogit.errors import InputError


def read_reference(reference: str | Tabular, selection: Selection, model: ModelSpec | None = None) -> Matrix:
    """The reference under its own model spec, unless a schema gave one. Its label plays no part."""
    own = selection.unlabelled()
    try:
        tabular = TableFile(reference) if isinstance(reference, str) else reference
        sample = Sample(tabular.table(own.reading), own)
        require_categorical(selection, sample.names)
        if not sample.rows or not sample.features:
            raise InputError("It has no complete row. Give it rows with the sites' features.")
        matrix = Matrix(sample, model or model_of(sample))
        if matrix.rows < matrix.model.dim:
            raise InputError(
                f"It has {matrix.rows:,} complete rows for {matrix.model.dim:,} coefficients. "
                "Give it many more rows, or pass `ignore` for any id or free text."
            )
    except InputError as error:
        raise error.revealed().at("`reference`") from None
    return matrix


def dense_rows(reference: Matrix, model: ModelSpec) -> Floats:
    return np.concatenate(
        [chunk.matrix.dense(np.float32) for chunk in Matrix(reference.sample, model).chunks()]
    )


def model_of(sample: Sample) -> ModelSpec:
    described: Described = {
        item.meaning: read_levels(summary)
        if sample.column(item.column).levels
        else read_location(summary, bool(item.df))
        for item in sample.expressions
        for summary in [summarise(item, sample)]
    }
    units = {name: sample.column(name).unit for name in sample.names}
    return pool_model(sample.selection, units, [described], [sample.rows])
