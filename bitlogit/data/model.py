"""The model of the sites' tables: how it is agreed, and the way back to the files' own scale."""

from typing import Any

import numpy as np

from bitlogit.arrays import Floats
from bitlogit.data.answers import Counts
from bitlogit.data.model_spec import ModelSpec
from bitlogit.data.origins import move_origins
from bitlogit.data.reference import dense_rows, read_reference
from bitlogit.data.sample import DIGEST_BYTES
from bitlogit.data.saved import model_json
from bitlogit.data.selection import select
from bitlogit.data.source import Columns, Model
from bitlogit.data.spec import TableSpec
from bitlogit.data.survey import Sites, Survey, count_rows, losses, require_rows, survey_sites
from bitlogit.data.wire import model_state
from bitlogit.errors import InputError
from bitlogit.protocol.transport import Transport


def agree_on_model(spec: TableSpec, transport: Transport, seed: int, l2: float, private: bool) -> Model:
    """`private` says that nothing but the count of all its rows may leave a site before the messages."""
    selection, sites = select(spec), Sites.but_for(spec.leave_out, transport, seed)
    public = spec.parsed_schema.model if spec.parsed_schema else None
    reference = None if spec.reference is None else read_reference(spec.reference, selection, public)
    every_row = private or bool(spec.schema)
    if every_row and spec.complete:
        raise InputError("With `schema` or `epsilon` every row speaks, so `complete` can't choose. Drop it.")
    if public := reference.model if reference else public:
        survey = count_rows(
            selection.under(public, every_row), public, sites, reference.sample if reference else None
        )
    else:
        survey = survey_sites(selection, sites, spec.allow_copies)
    model, counts, names = survey.model, survey.counts, transport.names
    # A penalty is on the coefficients as the user wrote them, and stays diagonal only at the origin 0.
    fitted, change = (model, np.eye(model.dim)) if l2 else move_origins(model)
    require_rows(counts, names, selection)
    lost_rows = [text for site, own in counts.items() for text in losses(names[site], own, survey.selection)]
    return Model(
        model_columns(fitted, l2),
        {site: own.rows for site, own in counts.items() if own.rows and site not in transport.lost},
        model_state(survey.selection, fitted, surveyed=not public),
        dense_rows(reference, fitted) if reference else None,
        change @ _unscaling(fitted),
        [*lost_rows, *survey.remarks],
        {
            "label": selection.label,
            "positive": survey.positive,
            "model": model_json(survey.selection, model, survey.values),
        },
        {
            site: site_keys(survey, site) | {"left_out": site not in sites.numbers}
            for site in range(len(names))
        },
        terms=model.term_columns,
    )


def site_keys(survey: Survey, site: int) -> dict[str, Any]:
    """Each is None if the site wasn't asked, or wasn't to say."""
    counts = survey.counts.get(site, Counts(0))
    keys = {
        "dropped": counts.dropped,
        "dropped_by_column": counts.dropped_by_column,
        "withheld": counts.withheld,
        "rows_digest": counts.digest[:DIGEST_BYTES].hex() or None,
        "columns_digest": counts.digest[DIGEST_BYTES:].hex() or None,
    }
    return keys if site in survey.counts and not survey.selection.every_row else dict.fromkeys(keys)


def model_columns(model: ModelSpec, l2: float) -> Columns:
    """The penalty is l2·β²/2 for each coefficient β on the files' scale, but for the intercept."""
    penalty = l2 / model.scales**2
    penalty[: model.intercept] = 0
    factors = tuple(span.columns for span in model.spans if span.is_factor and len(span.parts) == 1)
    return Columns(model.names, penalty, model.intercept, factors, model.centres, model.scales)


def _unscaling(model: ModelSpec) -> Floats:
    matrix = np.diag(1 / model.scales)
    matrix[0] -= model.centres / model.scales
    return matrix
