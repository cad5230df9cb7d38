"""A fitted model applied to a table, and how well it does there."""

import json
import os
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from bitlogit.arrays import Floats, sigmoid
from bitlogit.data.labels import is_binary
from bitlogit.data.matrix import UNLISTED, Matrix
from bitlogit.data.model_spec import ModelSpec, Term, spec_from_json, terms_from_json
from bitlogit.data.readers.column import Piece
from bitlogit.data.readers.source import Reading
from bitlogit.data.readers.spelling import listed, quoted
from bitlogit.data.readers.table import Kept
from bitlogit.data.shard import TableShard
from bitlogit.engine.result import FORMAT, Result
from bitlogit.errors import InputError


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


def load_result(path: str | os.PathLike[str]) -> Result:
    """From a result.json, or from the folder that holds one."""
    path = Path(path, "result.json") if Path(path).is_dir() else Path(path)
    try:
        result: Result = json.loads(path.read_bytes())
    except OSError as error:
        raise InputError(f"{path} can't be read: {error.strerror}. Check the path.") from None
    except ValueError:
        raise InputError(f"{path} is not JSON. Give a fit's result.json first, and then the table.") from None
    return result


def predict(result: Result, shard: TableShard) -> Floats:
    """The probability of the positive value for each row. It is NaN where a feature is missing."""
    return apply_model(result, shard).probabilities


def apply_model(result: Result, shard: TableShard, decimal: str | None = None) -> Predictions:
    model_spec, estimates, values = _model(result, decimal)
    table = shard.table(model_spec.reading)
    matrix, logits = Matrix(table, model_spec), np.full(table.rows, np.nan)
    for piece, kept in table.pieces():
        parts = (
            _contribution(matrix, term, estimates[span.start : span.stop], piece, kept)
            for term, span in model_spec.spans()
        )
        logits[piece.first_row : piece.first_row + len(piece.rows)][kept] = sum(parts, estimates[0])
    label = table.label
    if label is None or not label.levels:
        return Predictions(logits, None)
    if not is_binary([*label.values, *values], model_spec.reading.spec.positive):
        found = f"{quoted(label.name)} has the values {listed(label.values)}, which aren't the model's two"
        return Predictions(logits, None, (f"{table.source.title}: {found}, so there is no log-loss or AUC.",))
    labels = [matrix.labels(piece, slice(None)) for piece, _ in table.pieces()]
    return Predictions(logits, np.concatenate(labels))


def _model(result: Result, decimal: str | None) -> tuple[ModelSpec, Floats, list[str]]:
    """How to read a table for this result, its coefficients, and its label's values."""
    try:
        if result["format"] > FORMAT:
            raise InputError("The result is from a later release. Upgrade bitlogit to use it.")
        terms, spec = terms_from_json(result["model"]["terms"]), spec_from_json(result["job"]["data"])
        spec = replace(
            spec, columns=tuple(term.name for term in terms), ignore=(), decimal=decimal or spec.decimal
        )
        text = tuple(term.name for term in terms if term.levels)
        model_spec = ModelSpec(Reading(spec, text, labelled=False), terms)
        estimates = np.array([entry["estimate"] or 0 for entry in result["coefficients"]], np.float64)
        return model_spec, estimates.reshape(len(model_spec.names)), list(map(str, result["model"]["values"]))
    except InputError:
        raise
    except (AttributeError, LookupError, TypeError, ValueError):
        raise InputError(
            "The result holds no model of a table. Give one that `bitlogit fit` wrote."
        ) from None


def _contribution(matrix: Matrix, term: Term, estimates: Floats, piece: Piece, kept: Kept) -> Floats:
    column = matrix.columns[term]
    if not term.levels:
        return column.read(piece)[kept].astype(np.float64) * float(estimates[0])
    levels = matrix.levels(term, piece, kept)
    if UNLISTED in levels:
        row = int(np.arange(len(piece.rows))[kept][levels.argmin()])
        text = list(column.levels)[int(column.read(piece)[row])]
        raise InputError(
            f"{matrix.table.source.place(piece.first_row + row)}: {quoted(term.name)} is {quoted(text)}, "
            f"a level that the model never saw. Empty the cell, or change it to one of {listed(term.levels)}."
        )
    return np.concatenate([np.zeros(term.dummies.start), estimates])[levels]


def _auc(positives: Floats, negatives: Floats) -> float | None:
    """The chance that a positive row ranks above a negative one. A tie counts half."""
    if not len(positives) or not len(negatives):
        return None
    ordered, positives = np.sort(negatives), np.sort(positives)
    below = np.searchsorted(ordered, positives, "left") + np.searchsorted(ordered, positives, "right")
    return float(below.mean() / (2 * len(negatives)))
