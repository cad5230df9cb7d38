"""A schema drafted from pilot or public rows, for a person to check and then publish."""

import json
import math
from collections.abc import Mapping
from contextlib import closing

import numpy as np

from bitlogit.arrays import Floats
from bitlogit.data.model_spec import Variable
from bitlogit.data.passes import values_at
from bitlogit.data.readers.spelling import quoted
from bitlogit.data.schema import parse_schema
from bitlogit.data.selection import select
from bitlogit.data.shard import TableShard
from bitlogit.data.spec import TableSpec
from bitlogit.data.survey import Sites, survey_sites
from bitlogit.engine.local import LocalTransport
from bitlogit.engine.policy import Policy
from bitlogit.errors import InputError

MARGIN = 0.5
"""A range reaches this share of the pilot's span beyond it at each end, for rows that the pilot missed."""
HEADING = "# A row outside these ranges and levels counts for nothing, so widen them to suit all the rows."


def draft_schema(spec: TableSpec, shards: Mapping[str, TableShard]) -> str:
    """The TOML. Its numbers are rounded, but they and its levels come from the rows."""
    with closing(LocalTransport(shards, Policy(1, 1))) as transport:
        survey = survey_sites(select(spec), Sites.but_for(spec.leave_out, transport, 0), spec.allow_copies)
    samples = [shards[transport.names[site]].sample(survey.state) for site in survey.counts]
    negative = next(value for value in survey.values if value != survey.positive)
    lines = [HEADING, f"label = {_text(spec.label)}"]
    lines += [
        f"classes = [{_text(negative)}, {_text(survey.positive)}]  # negative, then positive",
        "",
        "[columns]",
    ]
    for variable in survey.model.variables:
        name = (
            variable.column
            if variable.column.isascii() and variable.column.isidentifier()
            else _text(variable.column)
        )
        if variable.constant or len(variable.levels) == 1:
            lines.append(f"# {name} has one value in these rows. Give its range or its levels to fit it.")
        elif variable.levels:
            lines.append(f"{name} = {{ levels = [{', '.join(map(_text, variable.levels))}] }}")
        else:
            parts = [
                part for sample in samples for part in values_at(sample.column(variable.column), sample.kept)
            ]
            lines.append(f"{name} = {{ {_numbers(variable, np.concatenate(parts).astype(float))} }}")
    text = "\n".join(lines) + "\n"
    parse_schema(text)
    return text


def _numbers(variable: Variable, values: Floats) -> str:
    if variable.unit:
        raise InputError(
            f"{quoted(variable.column)} is a date or a duration, which a device can't be told in a schema. "
            "Make it a plain number, or pass `ignore`."
        )
    low, high = float(values.min()), float(values.max())
    ends = [low, high]
    if not np.isin(values, (0, 1)).all():
        unit, margin = 10.0 ** math.floor(math.log10(high - low)), MARGIN * (high - low)
        ends = [math.floor((low - margin) / unit) * unit, math.ceil((high + margin) / unit) * unit]
        ends[0] = max(ends[0], 0) if low >= 0 else ends[0]
    scale = float(f"{values.std():.2g}")
    centre = min(max(round(float(values.mean()), 1 - math.floor(math.log10(scale))), ends[0]), ends[1])
    return f"range = [{ends[0]:.15g}, {ends[1]:.15g}], centre = {centre:.15g}, scale = {scale:.15g}"


def _text(value: str | None) -> str:
    """JSON's strings are TOML's, but for the one control character that JSON leaves bare."""
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
