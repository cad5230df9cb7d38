"""Which spellings of a name, a level or a missing value mean the same."""

import json
import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache

MISSING = frozenset({"", "na", "n/a", "n.a", "#n/a", "#na", "<na>", "nan", "-nan", "nat", "null", "\\n", "?"})
"""Keys of the cells that are missing in any column. A lone full stop has the empty key."""
MISSING_NUMBER = frozenset({"none", "nil", "missing", "-", "--", "–", "—"})
"""Missing among numbers, but fair levels among text: a patient's treatment may be "none"."""
LONGEST_QUOTE = 60
_STAND_IN_NAME = re.compile(r"unnamed: \d+|\.\.\.1|__index_level_\d+__|")


@lru_cache(4096)
def tidy(text: str) -> str:
    """A name or level as it is shown: single spaces inside, none around, and accents composed."""
    visible = text.replace("\0", "").replace("\ufeff", "").replace("\u200b", "")
    return " ".join(unicodedata.normalize("NFC", visible).split())


@lru_cache(4096)
def key(text: str) -> str:
    """Equal for spellings that differ only in spaces, case, letter width or a closing full stop."""
    return unicodedata.normalize("NFKC", tidy(text)).casefold().removesuffix(".")


def is_unnamed(name: str) -> bool:
    """Whether a column has no name, or only the one that pandas or R gives to such a column."""
    return _STAND_IN_NAME.fullmatch(key(name)) is not None


def case_may_matter(spellings: Iterable[str]) -> bool:
    """Whether spellings with one key look like distinct codes, as the genotypes AA, Aa and aa do."""
    cased = {unicodedata.normalize("NFKC", text).removesuffix(".") for text in spellings}
    odd = [
        text for text in cased if text not in (text.lower(), text.upper(), text.title(), text.capitalize())
    ]
    short = all(len(text) <= 2 and key(text) != "no" for text in cased)
    return len(cased) > 1 and (short or len(odd) > 1)


def quoted(text: str) -> str:
    """A user's text for a message: in quotes, on one line and of bounded length."""
    return json.dumps(text if len(text) <= LONGEST_QUOTE else text[:LONGEST_QUOTE] + "…", ensure_ascii=False)


def listed(texts: Iterable[str], most: int = 12) -> str:
    shown = [quoted(text) for text in texts]
    return ", ".join(shown[:most]) + (f" and {len(shown) - most:,} more" if len(shown) > most else "")
