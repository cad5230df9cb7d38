"""The model of the sites' tables, and the way back from its matrix to the files' own scale."""

from dataclasses import asdict

import numpy as np

from bitlogit.arrays import Floats
from bitlogit.data.model_spec import ModelSpec
from bitlogit.data.reference import count_rows, read_reference
from bitlogit.data.source import Columns, Model
from bitlogit.data.spec import TableSpec
from bitlogit.data.survey import survey_sites
from bitlogit.data.wire import spec_state
from bitlogit.protocol.transport import Transport


def agree_on_model(spec: TableSpec, transport: Transport, seed: int, l2: float) -> Model:
    if spec.reference is None:
        survey, reference = survey_sites(spec, transport, seed), None
    else:
        model_spec, reference = read_reference(spec.reference, spec)
        survey = count_rows(model_spec, transport, seed)
    model_spec = survey.model_spec
    terms = [asdict(term) | {"levels": list(term.levels)} for term in model_spec.terms]
    return Model(
        model_columns(model_spec, l2),
        survey.rows,
        spec_state(model_spec),
        reference,
        _unscaling(model_spec),
        survey.warnings,
        {
            "label": spec.label,
            "positive": survey.positive,
            "model": {"terms": terms, "values": survey.values},
        },
        {site: {"dropped": survey.dropped.get(site)} for site in range(len(transport.names))},
    )


def model_columns(model_spec: ModelSpec, l2: float) -> Columns:
    """The penalty is l2·β²/2 for each coefficient β on the file's scale, but for the intercept."""
    penalty = l2 / _centres_and_scales(model_spec)[1] ** 2
    penalty[0] = 0
    factors = tuple(span for term, span in model_spec.spans() if term.levels)
    return Columns(model_spec.names, penalty, intercept=True, factors=factors)


def _centres_and_scales(model_spec: ModelSpec) -> tuple[Floats, Floats]:
    pairs = [(0.0, 1.0), *((term.centre, term.scale) for term, span in model_spec.spans() for _ in span)]
    centres, scales = np.array(pairs).T
    return centres, scales


def _unscaling(model_spec: ModelSpec) -> Floats:
    centres, scales = _centres_and_scales(model_spec)
    matrix = np.diag(1 / scales)
    matrix[0, 1:] = -centres[1:] / scales[1:]
    return matrix
