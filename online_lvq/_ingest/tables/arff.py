"""ARFF, as Weka and MOA write it. River's and SciPy's readers each refuse some of its usual forms."""

import functools
import itertools
import re
from typing import Any

from online_lvq._ingest.notices import notice
from online_lvq._ingest.tables.lines import Lines, parsed
from online_lvq._ingest.tables.table import Table

_QUOTED = r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*\""""
_ATTRIBUTE = re.compile(rf"\s*@attribute\s+({_QUOTED}|[^\s{{]+)\s*(.*)", re.I)
_BETWEEN_COMMAS = re.compile(rf"(?:^|,)\s*((?:\d+\s+)?(?:{_QUOTED})\s*(?=,|$)|[^,]*)")
_BETWEEN_SPACES = re.compile(rf"{_QUOTED}|[^\s,]+")
_BEFORE_COMMENT = re.compile(rf"(?:{_QUOTED}|[^%]|(?<![\s,])%)*")
_WEIGHT = re.compile(r"[\s,]+\{\s*[\d.eE+-]+\s*\}$")
_ESCAPES = {"n": "\n", "t": "\t", "r": "\r"}


def read_arff(lines: Lines) -> Table:
    top = itertools.takewhile(lambda numbered: not numbered[1].strip().lower().startswith("@data"), lines)
    found = [match for _, line in top if (match := _ATTRIBUTE.match(line))]
    names = [_value(match[1]) for match in found]
    types = [match[2].strip() for match in found]
    if not names or len(set(names)) < len(names) or any(t.lower().startswith("relational") for t in types):
        raise ValueError("an ARFF file needs @attribute lines with distinct names, and no relational one")
    once = functools.cache(notice)
    left_out = [*map(_left_out, types)]

    def parse(line: str) -> list[Any]:
        if "%" in line:
            line = "".join(_BEFORE_COMMENT.findall(line)[:1])
        if (line := line.strip()).endswith("}") and (weight := _WEIGHT.search(line[-80:])):
            once("the rows' weights are ignored")
            line = line.removesuffix(weight[0])
        return _sparse(line.rstrip(", "), left_out) if line[0] == "{" else _dense(line, len(names))

    rows = parsed(lines, parse, f"a row of the {len(names)} declared attributes", comments="%")
    return Table(rows, names, codes=[name for name, t in zip(names, types, strict=True) if t[:1] == "{"])


def _left_out(declared: str) -> Any:
    """What a sparse row means by leaving such an attribute out."""
    if declared.startswith("{"):
        return _value(_split(declared[1:].rpartition("}")[0])[0])
    return "0" if re.match("numeric|real|integer", declared, re.I) else None


def _dense(line: str, width: int) -> list[Any]:
    values = _split(line)
    if len(values) > width and not "".join(values[width:]).strip():
        del values[width:]
    if len(values) != width and len(values := _BETWEEN_SPACES.findall(line)) != width:
        raise ValueError(f"has {len(values)} values")
    return [*map(_value, values)] if "'" in line or '"' in line else values


def _sparse(line: str, left_out: list[Any]) -> list[Any]:
    if not line.endswith("}"):
        raise ValueError("lacks its closing brace")
    row = left_out.copy()
    for pair in filter(str.strip, _split(line[1:-1])):
        index, value = pair.split(None, 1)
        if not index.isdecimal():
            raise ValueError(f"has the index {index!r}")
        row[int(index)] = _value(value)
    return row


def _split(text: str) -> list[str]:
    return _BETWEEN_COMMAS.findall(text) if "'" in text or '"' in text else text.split(",")


def _value(text: str) -> str:
    if len(text := text.strip()) < 2 or text[0] not in "'\"" or text[0] != text[-1]:
        return text
    return re.sub(r"\\(.)", lambda match: _ESCAPES.get(match[1], match[1]), text[1:-1])
