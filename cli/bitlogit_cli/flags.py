"""The library names options as Python keywords. Here they become flags."""

import re

_QUOTED = r'"(?:\\.|[^"\\])*"'
_OPTION = re.compile(rf"{_QUOTED}|`(?P<name>[a-z][a-z0-9_]*)(?:=(?P<value>(?:{_QUOTED}|[^`])+))?`")


def as_flags(message: str) -> str:
    """`min_cell=1` becomes --min-cell 1. A user's text, which stands in double quotes, is left alone."""

    def flag(match: re.Match[str]) -> str:
        if not match["name"]:
            return match[0]
        value = (match["value"] or "True").strip("'")
        return "--" + match["name"].replace("_", "-") + f" {value}" * (value != "True")

    return _OPTION.sub(flag, message)
