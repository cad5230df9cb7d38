"""Checks on what columns mean: ids, frequencies, copied sites, and sites that code a column differently.

A site refuses ids and frequencies by itself, before any level leaves. For the rest it sends `Findings`, and
the coordinator compares them. Each check looks at a bounded number of rows or of columns, so it costs little.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence

from msgspec import Struct, msgpack

from bitlogit.data.checks import codings, copies, frequencies, ids
from bitlogit.data.checks.rows import Mask, Rows
from bitlogit.data.readers.cells import refusal
from bitlogit.data.readers.columns import Column
from bitlogit.data.readers.spelling import key, quoted
from bitlogit.data.readers.tables import Table
from bitlogit.errors import InputError

EVERY_COLUMN = "*"


class Findings(Struct, array_like=True):
    by_feature: list[codings.Packed]
    signature: copies.Signature


def refuse_ids_and_counts(
    table: Table,
    features: Sequence[Column],
    label: Column | None,
    kept: Mask,
    as_is: Collection[str] = (),
    weighted: bool = False,
) -> None:
    """A site's own checks, on its complete rows."""
    rows = Rows(table, kept)
    doubted = [column for column in features if _is_checked(column.name, as_is)]
    if not doubted or not rows.count:
        return
    whole = rows.whole_numbers(doubted)
    if label and label.is_text and not weighted:
        found = frequencies.find(rows, features, label, whole) or frequencies.find_by_name(
            rows, features, label
        )
        if found and _is_checked(found, as_is):
            name = quoted(found)
            raise InputError(
                f"{table.title}: {name} looks like a count of how often each row occurs, since the other "
                f"columns make a cross-table. Pass `weights={name}`, or `as_is={name}` if it is no count."
            )
    for column in doubted:
        if (column.is_text or column in whole) and (why := ids.reason(rows, column, label)):
            name = quoted(column.name)
            raise InputError(
                f"{table.title}: {name} {why}. Pass `ignore={name}`, or `as_is={name}` if it is a predictor."
            )


def findings(
    table: Table,
    features: Sequence[Column],
    label: Column | None,
    kept: Mask,
    min_cell: int,
    as_is: Collection[str],
    signed: bool,
) -> Findings:
    """What a site sends, of the rows that may take part. It sends nothing for a check that is waived."""
    rows, checked = Rows(table, kept), [column for column in features if _is_checked(column.name, as_is)]
    found = dict(zip(checked, codings.describe(rows, checked, min_cell), strict=True))
    signature = copies.sign(rows, features, label) if signed else copies.Signature()
    return Findings([found.get(column, codings.Coding().packed()) for column in features], signature)


def describe_reference(table: Table, features: Sequence[Column], kept: Mask) -> bytes:
    """How public rows code each feature, for sites that are to send no findings of their own."""
    return msgpack.encode(codings.describe(Rows(table, kept), _by_name(features), 1))


def refuse_unlike_reference(
    table: Table,
    features: Sequence[Column],
    kept: Mask,
    described: bytes,
    as_is: Collection[str],
    min_cell: int,
) -> None:
    ordered, public = _by_name(features), msgpack.decode(described, type=list[codings.Packed])
    own = codings.describe(Rows(table, kept), ordered, min_cell)
    for column, here, there in zip(ordered, own, public, strict=True):
        unpack = codings.Coding.unpacked
        sides: dict[str, codings.AtSite] = {
            "this site": (unpack(here), ()),
            "the reference": (unpack(there), ()),
        }
        if _is_checked(column.name, as_is) and (how := codings.difference(column.name, sides)):
            name = quoted(column.name)
            remedy = f". Recode one of them, or pass `as_is={name}` if it really is so."
            raise refusal(f"{table.title}: {name} ", "seems to be coded unlike the reference's", how, remedy)


def differences(
    findings: Mapping[str, Findings],
    names: Mapping[str, Sequence[str]],
    levels: Mapping[str, Sequence[Sequence[str]]],
    as_is: Collection[str] = (),
) -> Iterator[tuple[str, str]]:
    """Each column that the sites seem to code differently, with a sentence that says how. Keys are sites."""
    by_column: dict[str, tuple[str, dict[str, codings.AtSite]]] = {}
    for site, found in findings.items():
        for name, packed, own in zip(names[site], found.by_feature, levels[site], strict=True):
            by_column.setdefault(key(name), (name, {}))[1][site] = codings.Coding.unpacked(packed), own
    for name, sites in by_column.values():
        if _is_checked(name, as_is) and (how := codings.difference(name, sites)):
            yield name, f"The column {quoted(name)} {how}."


def across(
    findings: Mapping[str, Findings],
    names: Mapping[str, Sequence[str]],
    levels: Mapping[str, Sequence[Sequence[str]]],
    rows: Mapping[str, int],
    as_is: Collection[str] = (),
    allow_copies: bool = False,
) -> None:
    """The coordinator's checks."""
    signatures = {site: found.signature for site, found in findings.items()}
    if not allow_copies and (copied := copies.find(signatures, rows)):
        raise InputError(
            f"{copied}, which would count twice. Leave one out, or pass `allow_copies` if they really are so."
        )
    for name, sentence in differences(findings, names, levels, as_is):
        raise InputError(f"{sentence} Recode one of them, or pass `as_is={quoted(name)}` if it really is so.")


def _by_name(columns: Sequence[Column]) -> list[Column]:
    return sorted(columns, key=lambda column: key(column.name))


def _is_checked(name: str, as_is: Collection[str]) -> bool:
    return EVERY_COLUMN not in as_is and key(name) not in map(key, as_is)
