"""What a column's name suggests. A name is never enough: it only lowers or raises the evidence needed."""

import re
from functools import lru_cache

IDS = frozenset(
    {"id", "uid", "uuid", "guid", "pid", "mrn", "ssn", "seqn", "key", "index", "idx", "identifier"}
)
UNITS_OF_STUDY = frozenset(
    {"patient", "subject", "person", "participant", "respondent", "customer", "client", "user", "member"}
    | {"account", "record", "case", "row", "obs", "serial", "encounter", "passenger", "student", "employee"}
)
NUMBERINGS = frozenset({"", "no", "nr", "nbr", "num", "number", "code", "name", "names", "id"})
PERSONAL = frozenset({"name", "names", "fullname", "firstname", "lastname", "surname", "email", "phone"})
TIMES = frozenset(
    {"time", "timestamp", "ts", "date", "datetime", "epoch", "period", "quarter"}
    | {
        unit + plural
        for unit in ("year", "month", "week", "day", "hour", "minute", "second")
        for plural in ("", "s")
    }
)
COUNTS = frozenset({"freq", "frequency", "count", "counts", "n", "num", "number", "fweight"})
WEIGHTS = frozenset({"weight", "weights", "wt", "total"})
EVENTS = frozenset({"visits", "admissions", "episodes", "events", "children", "kids", "orders", "claims"})


@lru_cache(4096)
def words(name: str) -> tuple[str, ...]:
    """PatientID, patient_id and "patient id" are the same two words."""
    return tuple(map(str.lower, re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name))) or ("",)


def suggests_id(name: str) -> bool:
    parts = words(name)
    joined = "".join(parts)
    numbered = any(joined.startswith(unit) and joined[len(unit) :] in NUMBERINGS for unit in UNITS_OF_STUDY)
    ends_so = parts[-1] in (IDS - {"index", "key"}) | PERSONAL
    return ends_so or parts[0] == "id" or joined in IDS | PERSONAL or numbered


def suggests_time(name: str) -> bool:
    return words(name) == ("t",) or not TIMES.isdisjoint(words(name))


def suggests_count(name: str) -> bool:
    return not (COUNTS | WEIGHTS).isdisjoint(words(name))


def states_count(name: str) -> bool:
    """As Freq and n_patients do, where weight and platelet_count may be measurements."""
    return words(name)[0] in COUNTS


def suggests_tally(name: str) -> bool:
    """A number of events, which has neither a unit nor codes."""
    return words(name)[0] in COUNTS - {"freq", "frequency"} or not EVENTS.isdisjoint(words(name))
