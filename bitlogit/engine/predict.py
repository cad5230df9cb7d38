"""A fitted model applied to a table, and how well it does there."""

from dataclasses import dataclass, replace

import numpy as np
from msgspec import structs

from bitlogit.arrays import Floats, sigmoid
from bitlogit.data.labels import is_binary
from bitlogit.data.matrix import CHUNK_ROWS, UNLISTED, Matrix, level_places
from bitlogit.data.model_spec import ModelSpec
from bitlogit.data.passes import at, rows_where
from bitlogit.data.readers.spelling import MISSING, key, listed, quoted
from bitlogit.data.readers.tables import Table
from bitlogit.data.sample import Sample
from bitlogit.data.saved import SavedModel, saved_model
from bitlogit.data.selection import SITE, Selection
from bitlogit.data.shard import TableShard
from bitlogit.engine.result import Result
from bitlogit.errors import InputError
from bitlogit.protocol import cut


@dataclass(frozen=True)
class Predictions:
    logits: Floats  # one for each row of the table, NaN where a feature is missing
    labels: Floats | None  # 0, 1 or NaN; None if the table has none that the model knows
    warnings: tuple[str, ...] = ()

    @property
    def probabilities(self) -> Floats:
        return sigmoid(self.logits)

    def quality(self) -> dict[str, float | None]:
        """Mean log-loss and AUC over the rows that have a label and a probability."""
        labels = np.full(len(self.logits), np.nan) if self.labels is None else self.labels
        known = ~np.isnan(labels + self.logits)
        logits, positive = self.logits[known], labels[known] == 1
        losses = np.logaddexp(0, np.where(positive, -logits, logits))
        return {
            "labelled_rows": len(logits),
            "log_loss": float(losses.mean()) if len(losses) else None,
            "auc": _auc(logits[positive], logits[~positive]),
        }


def predict(result: Result, shard: TableShard) -> Floats:
    """The probability of the positive value for each row. It is NaN where a feature is missing."""
    return apply_model(result, shard).probabilities


def apply_model(result: Result, shard: TableShard, decimal: str | None = None) -> Predictions:
    """The shard's name stands for the column `site`, if the model has that and the table doesn't."""
    saved = saved_model(result)
    selection = structs.replace(saved.selection.unlabelled(), decimal=decimal or saved.selection.decimal)
    try:
        sample = Sample(_read(shard, selection), selection, site=shard.name)
        if "terms" in result["model"]:
            saved = _for_stored_ticks(saved, sample)
        matrix = Matrix(sample, saved.model)
        _refuse_unseen_levels(matrix)
    except InputError as error:
        raise error.revealed() from None
    logits = np.full(matrix.table_rows, np.nan)
    for rows in cut(range(matrix.table_rows), CHUNK_ROWS):
        logits[at(rows)][matrix.kept[at(rows)]] = saved.model.logits(matrix.read(rows), saved.estimates)
    return _with_labels(logits, sample, saved)


def _read(shard: TableShard, selection: Selection) -> Table:
    reading = selection.reading
    if set(map(key, selection.named)) <= {SITE}:  # the model may need no column, but its rows must be counted
        reading = replace(reading, ids=tuple(filter(key, shard.tabular.header(reading)))[:1])
    return shard.tabular.table(reading)


def _for_stored_ticks(saved: SavedModel, sample: Sample) -> SavedModel:
    """Release 0.1 fitted a duration in the ticks that its table stored, such as nanoseconds."""
    variables, estimates = list(saved.model.variables), saved.estimates.copy()
    for number, span in enumerate(saved.model.spans):
        column = sample.column(variables[number].column)
        variables[number] = replace(variables[number], unit=column.unit)
        estimates[span.columns] *= column.ticks
    return replace(saved, model=ModelSpec.additive(variables), estimates=estimates)


def _refuse_unseen_levels(matrix: Matrix) -> None:
    """A level such as NA, which the model never saw as one, counts as missing."""
    sample = matrix.sample
    for variable in matrix.model.variables:
        column = sample.column(variable.column)
        if column.name not in matrix.unlisted:
            continue
        unseen = level_places(variable, column) == UNLISTED
        unseen &= [*(key(text) not in MISSING for text in column.levels), False]
        if key(column.name) == SITE and SITE not in sample.table.columns:
            raise InputError(
                f"{sample.table.title} has no column {quoted(SITE)}, and the model has a term for it. "
                f"Add that column, or pass `site` with one of {listed(variable.levels)}."
            )
        if (rows := sample.kept & rows_where(column, matrix.table_rows, unseen.__getitem__)).any():
            row = int(rows.argmax())
            text = column.levels[column.read(range(row, row + 1))[0]]
            raise InputError(
                f"{sample.table.place(row)}: {quoted(column.name)} is {quoted(text)}, a level that the "
                f"model never saw. Empty the cell, or change it to one of {listed(variable.levels)}."
            )


def _with_labels(logits: Floats, sample: Sample, saved: SavedModel) -> Predictions:
    label = sample.label
    if label is None or not label.levels:
        return Predictions(logits, None)
    values = [text for text, cells in zip(label.levels, label.counts, strict=True) if cells]
    if not is_binary([values, *([value] for value in saved.values)], saved.selection.positive):
        found = f"{quoted(label.name)} has the values {listed(values)}, which aren't the model's two"
        return Predictions(logits, None, (f"{sample.table.title}: {found}, so there is no log-loss or AUC.",))
    return Predictions(logits, sample.labels(range(len(logits))))


def _auc(positives: Floats, negatives: Floats) -> float | None:
    """The chance that a positive row ranks above a negative one. A tie counts half."""
    if not len(positives) or not len(negatives):
        return None
    ordered, positives = np.sort(negatives), np.sort(positives)
    below = np.searchsorted(ordered, positives, "left") + np.searchsorted(ordered, positives, "right")
    return float(below.mean() / (2 * len(negatives)))
