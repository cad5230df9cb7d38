"""A model as a result stores it, so that it can be applied to other rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from msgspec import convert, json

from bitlogit.arrays import Floats
from bitlogit.data.model_spec import ModelSpec, Variable
from bitlogit.data.selection import Selection
from bitlogit.errors import InputError


@dataclass(frozen=True)
class SavedModel:
    selection: Selection
    model: ModelSpec
    estimates: Floats  # (dim,) on the files' scale, and 0 where a column has none
    values: list[str]  # of the label, if they left the sites


def model_json(selection: Selection, model: ModelSpec, values: Sequence[str]) -> dict[str, Any]:
    stored = {"variables": model.variables, "selection": selection.under(model), "values": values}
    plain: dict[str, Any] = json.decode(json.encode(stored))
    return plain


def saved_model(result: Mapping[str, Any]) -> SavedModel:
    """From a result's keys "model" and "coefficients", and "job" if it is of release 0.1."""
    try:
        stored = result["model"]
        if "variables" not in stored:
            stored = _upgraded(stored, result["job"]["data"])
        selection = convert(stored["selection"], Selection)
        variables = [entry | {"constant": False} for entry in stored["variables"]]  # other rows may vary
        model = selection.model(convert(variables, list[Variable]))
        estimates = np.array([entry["estimate"] or 0 for entry in result["coefficients"]], np.float64)
        return SavedModel(
            selection, model, estimates.reshape(model.dim), convert(stored["values"], list[str])
        )
    except InputError:
        raise
    except (AttributeError, LookupError, TypeError, ValueError):
        raise InputError(
            "The result holds no model of a table. Give one that a fit of tables wrote."
        ) from None


def _upgraded(stored: Mapping[str, Any], spec: Mapping[str, Any]) -> dict[str, Any]:
    """Release 0.1 had main effects alone, and kept the way to read a table in the job."""
    terms = stored["terms"]
    selection = {name: spec[name] for name in ("label", "positive", "categorical", "encoding", "decimal")}
    selection["features"] = [term["name"] for term in terms]
    selection["text"] = [term["name"] for term in terms if term["levels"]]
    variables = [term | {"column": term["name"]} for term in terms]
    return {"variables": variables, "selection": selection, "values": stored["values"]}
