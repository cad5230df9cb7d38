"""A site's table behind its owner's floors: which of its rows may answer a request, if any may."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise, starmap

import numpy as np
import xxhash

from bitlogit.arrays import Floats, Integers
from bitlogit.data.answers import ContentsQuery, CountsQuery, OutlineQuery, TableQuery
from bitlogit.data.matrix import Matrix
from bitlogit.data.passes import Mask
from bitlogit.data.readers.spelling import key
from bitlogit.data.rows import TableRows
from bitlogit.data.sample import Sample
from bitlogit.data.shard import TableShard
from bitlogit.data.wire import model_bytes, parse_selection, selection_bytes
from bitlogit.engine.differencing import Differencing, names_of
from bitlogit.engine.disclosed import Disclosed
from bitlogit.engine.policy import Policy, Terms
from bitlogit.errors import InputError, ProtocolError
from bitlogit.glm.logistic import Chunk
from bitlogit.protocol import Request, Rows, State
from bitlogit.protocol.query import Query
from bitlogit.schemes import load_scheme

ROWS_PER_COLUMN = 3
"""With fewer, the sums are nearly as many as the values that they are made of. DataSHIELD asks the same."""


class TableGuard:
    def __init__(
        self, shard: TableShard, policy: Policy, terms: Terms, disclosed: Disclosed, version: str
    ) -> None:
        self._shard, self._policy, self._terms = shard, policy, terms
        self._floor = max(policy.min_cell, 1)
        self._rule = Differencing(self._floor, disclosed, version)
        self._hidden: dict[tuple[str, range], Integers] = {}  # by order and span, once that has passed
        self.remarks: list[str] = []  # for the site's owner alone

    def survey(self, request: Request, query: Query | None) -> bytes:
        assert isinstance(query, TableQuery)
        if isinstance(query, CountsQuery):
            matrix = self._matrix(request.state)
            self.remarks += blank_rows_in_words(matrix)
            return query.answer(matrix)
        self._require_sums(request.state)
        if not isinstance(query, OutlineQuery | ContentsQuery):
            from bitlogit.engine.describe_site import SiteCohort

            cohort = SiteCohort(self._sample(request.state, screened=False), self._rule)
            self._policy.require_rows(cohort.rows or self._policy.min_rows)
            return query.answer(cohort)
        sample = self.sample(request.state)
        if sample.rows:
            self._policy.require_rows(sample.rows)
        if isinstance(query, OutlineQuery):
            return query.answer(sample)
        if not sample.rows:
            raise ProtocolError("The coordinator asked for the contents of a table that has no rows to fit.")
        sample.label_values(sample.kept)  # a label with a third value is the first thing to mend
        self._require_classes(sample.count_label_values())
        payload = query.answer(sample)
        self._rule.record(sample.kept, _columns(sample))
        return payload

    def sample(self, state: State) -> Sample:
        return self._sample(state, screened=self._floor > 1)

    def open(self, request: Request, site: int) -> tuple[TableRows, str]:
        """The rows, and a name that is the same only for the same rows in the same order."""
        matrix = self._matrix(request.state)
        if request.budget.epsilon and not matrix.sample.selection.every_row:
            raise ProtocolError(
                "Private messages need a `schema` or a `reference`, so that every row speaks."
            )
        rows = self._shard.rows(matrix, request.seed, site)
        assert isinstance(rows, TableRows)
        model = xxhash.xxh3_128_hexdigest(selection_bytes(request.state) + model_bytes(request.state))
        return rows, f"{self._shuffle(matrix, request.seed, site)} {model}"

    def rows_to_sum(self, request: Request, site: int, inner_cuts: Iterable[int]) -> Rows:
        """Refuse the sum, or record it. Part of a site's rows may come with a few of them blanked."""
        self._require_sums(request.state)
        (rows, order), span = self.open(request, site), request.spans[site]
        if self._floor == 1:
            return rows
        matrix, whole = self._matrix(request.state), range(len(rows))
        shuffle = self._shuffle(matrix, request.seed, site)
        cuts = sorted({span.start, span.stop, *(cut for cut in inner_cuts if cut in span)})
        self._rule.require_spaced(shuffle, {0, len(rows), *cuts})
        if (order, whole) not in self._hidden:
            self.require_enough(matrix, rows)
            self._rule.record(matrix.kept, _columns(matrix.sample))
            self._hidden[order, whole] = np.empty(0, np.intp)
        # Rows that send messages are exposed by those, and the scheme needs their sums as they are.
        may_blank = len(cuts) == 2 and not (request.scheme and load_scheme(request.scheme).least_bits)
        parts = [
            part for part in (span, *starmap(range, pairwise(cuts))) if (order, part) not in self._hidden
        ]
        for part in dict.fromkeys(parts):
            asked = rows.marked(part)
            summed = self._screen_part(asked, matrix, rows, part) if may_blank else asked
            self._rule.record(summed, _columns(matrix.sample))
            self._hidden[order, part] = np.flatnonzero(asked & ~summed)
        self._rule.disclosed.add_cuts(shuffle, set(cuts))
        hidden = self._hidden[order, span]
        return _Blanked(rows, hidden, matrix.table_rows) if len(hidden) else rows

    def require_enough(self, matrix: Matrix, rows: Rows) -> None:
        """Refuse a site whose rows are too few to hide behind their sums."""
        self._require_classes(matrix.events)
        self._require_width(rows, range(len(rows)), matrix)
        if "cluster" in matrix.sample.roles:
            self._require_clusters(matrix)

    def _sample(self, state: State, screened: bool) -> Sample:
        selection = parse_selection(state)
        self._terms.check_selection(selection)
        if not selection.labelled:
            raise ProtocolError("The coordinator asked for rows without their labels.")
        if self._policy.columns is not None:
            self._policy.check_columns(selection, self._shard.tabular.header(selection.reading))
        secret = self._rule.version.encode() if self._floor > 1 else b""
        return self._shard.sample(state, self._rule.screen_model if screened else None, self._floor, secret)

    def _matrix(self, state: State) -> Matrix:
        return self._shard.matrix(state, self.sample(state))

    def _require_sums(self, state: State) -> None:
        """No floor applies where every row speaks, so there nothing else may leave."""
        if not self._terms.sums or parse_selection(state).every_row:
            raise ProtocolError("The coordinator asked for a summary, where only row messages may leave.")

    def _shuffle(self, matrix: Matrix, seed: int, site: int) -> str:
        """Two models of the same rows may shuffle them alike."""
        rows = xxhash.xxh3_128_hexdigest(np.packbits(matrix.kept).tobytes())
        return f"{self._rule.version} {rows} {seed} {site}"

    def _screen_part(self, asked: Mask, matrix: Matrix, rows: TableRows, span: range) -> Mask:
        sample, label = matrix.sample, matrix.sample.label
        assert label is not None
        summed = self._rule.screen(asked, [*sample.cells, (label,)], label, _columns(sample), matrix.kept)
        self._policy.require_rows(int(np.count_nonzero(summed)))
        self._require_width(_Blanked(rows, np.flatnonzero(asked & ~summed), len(asked)), span, matrix)
        return summed

    def _require_classes(self, classes: Iterable[int]) -> None:
        if any(0 < rows < self._floor for rows in classes):
            raise InputError(
                f"The site has fewer than {self._floor} rows of one class, which its sums would give away. "
                "Its owner can pass a lower floor, such as `min_cell=1`, or you can leave the site out."
            )

    def _require_width(self, rows: Rows, span: range, matrix: Matrix) -> None:
        if self._floor == 1 or len(span) >= ROWS_PER_COLUMN * matrix.model.dim:
            return
        parts = [chunk.matrix.dense(np.float64) for chunk in rows.scan(span)]
        count = sum(map(len, parts))
        varying = np.count_nonzero(np.ptp(np.concatenate(parts), axis=0)) if parts else 0
        if count < ROWS_PER_COLUMN * varying:
            raise InputError(
                f"The site's sums would cover {count:,} rows, which is under {ROWS_PER_COLUMN} for each of "
                f"the {varying:,} columns that vary there, and could give them away. Fit fewer columns or "
                "leave the site out, or its owner can pass `min_cell=1`."
            )

    def _require_clusters(self, matrix: Matrix) -> None:
        """The sum over no more clusters than columns can be taken apart into each cluster's score."""
        codes = np.concatenate([chunk.clusters for chunk in matrix.chunks() if chunk.clusters is not None])
        sizes = np.unique(codes, return_counts=True)[1]
        if len(sizes) <= matrix.model.dim and sizes.min() < self._floor:
            raise InputError(
                f"The site has few clusters, and one of under {self._floor} rows, which its sums would give "
                "away. Pass `robust` in place of `cluster`, or its owner can pass `min_cell=1`."
            )


@dataclass(frozen=True)
class _Blanked:
    """Rows of which some add nothing to a sum."""

    rows: TableRows
    hidden: Integers  # rows of the table
    table_rows: int

    def __len__(self) -> int:
        return len(self.rows)

    def read(self, span: range) -> tuple[Floats, Floats]:
        features, labels = self.rows.read(span)
        shown = ~np.isin(self.rows.origins(span), self.hidden)
        return features * shown[:, None], labels * shown

    def scan(self, span: range) -> Iterator[Chunk]:
        hidden = np.zeros(self.table_rows, bool)
        hidden[self.hidden] = True
        return self.rows.scan(span, hidden)


def blank_rows_in_words(matrix: Matrix) -> list[str]:
    """Where every row speaks, only the owner can learn that a slip in the schema has silenced some."""
    if not matrix.sample.selection.every_row:
        return []
    blank = sum(np.count_nonzero(chunk.weights == 0) for chunk in matrix.chunks())
    text = (
        f"{matrix.sample.table.title}: {blank:,} of {matrix.rows:,} rows are incomplete, or outside the "
        "public ranges and levels. They send a message, but count for nothing."
    )
    return [text] if blank else []


def _columns(sample: Sample) -> frozenset[str]:
    return names_of(sample.cells) | {key(sample.selection.label)}
