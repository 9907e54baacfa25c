"""The small model as C text, and the memory that it needs."""

import re
import string
import textwrap
import zlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from online_lvq._export.small import FIRST_DEVIATION, LARGEST, Feature, SmallModel
from online_lvq._kernels.model import GLVQ, PLAIN
from online_lvq._model.batches import scheduled_rate
from online_lvq._model.state import State

TEMPLATE = Path(__file__).with_name("template.h")
LONGEST_NAME = 4095  # bytes, which is all that C99 promises for a string
RELEVANCE_GAIN = 7.0
MARGIN_BETA, MARGIN_GAIN = 4.0, 3.3  # make LMLVQ's relevances learn as GLVQ's do
FIRST_CALIBRATION = 0.0, 5.0
# With _t, these are types of C's own libraries, which math.h or Arduino.h may bring along.
TAKEN = re.compile(
    r"u?int(_least|_fast)?\d*|u?int(ptr|max)|l{0,2}div|s?size|[gpu]?id|"
    r"clock|dev|double|errno|float|fpos|ino|key|locale|mode|off|ptrdiff|stack|time|timer|wchar|wint"
)
# The most bytes of code, and of calls on the stack, on a Cortex-M4 with -Os. The tests hold it to them.
CODE_BYTES, CALL_BYTES = 4864, 272


def prefix_for(path: Path) -> str:
    prefix = re.sub(r"[^A-Za-z0-9]+", "_", path.stem).rstrip("_")
    if not (path.stem.isascii() and prefix[:1].isalpha()):
        raise ValueError(
            f"{path.name!r} gives its name to the C code, so it must be ASCII and start with a letter"
        )
    if TAKEN.fullmatch(prefix) or prefix == "math":
        raise ValueError(
            f"C has its own use for the name {prefix!r}; choose another, such as {prefix}_model.h"
        )
    return prefix


def header(state: State, model: SmallModel, budget: int, prefix: str) -> str:
    def named(text: str) -> str:
        return text.replace("LVQ_", f"{prefix.upper()}_").replace("lvq_", f"{prefix}_")

    names, tables = _names(model, prefix), _tables(model)
    settings = _settings(state, model, budget)
    # Blank flash is all zeros or all ones, so a stamp is neither.
    settings["STAMP"] = f"{1 + zlib.crc32(f'{names}{settings}{tables}'.encode()) % 0xFFFE}u"
    defines = "\n".join(f"#define LVQ_{name} {value}" for name, value in settings.items())
    # Users' names go in last and in one pass, so that nothing in them is ever taken for ours.
    template = string.Template(named(TEMPLATE.read_text(encoding="ascii")))
    return template.substitute(names=names, settings=named(defines), tables=named(tables))


def memory(model: SmallModel, budget: int) -> tuple[int, int]:
    """The most bytes of RAM, with the stack, and of flash, on a 32-bit chip."""
    n_features, n_axes = len(model.features), len(model.metric.relevance)
    struct = 4 * (5 + n_axes + 11 * n_features + budget * (n_features + 3))
    stack = 4 * (2 * n_features + budget + 3 * n_axes) + CALL_BYTES
    tables = 4 * (n_features + len(model.labels) + model.metric.matrices.size)
    categories = [category for feature in model.features for category in feature.categories]
    names = [*model.labels, *(feature.name for feature in model.features), *categories, ""]
    return struct + stack, CODE_BYTES + struct + tables + sum(len(_encoded(name)) + 12 for name in names)


def _settings(state: State, model: SmallModel, budget: int) -> dict[str, Any]:
    rate, is_glvq = state.settings["lr"], state.loss_kind == GLVQ
    if not isinstance(rate, float):
        rate = scheduled_rate(rate, state.clock)
    relevance_rate = rate if state.relevance_lr < 0 else state.relevance_lr
    gain = 0.0 if state.metric == PLAIN else RELEVANCE_GAIN if is_glvq else RELEVANCE_GAIN * MARGIN_GAIN
    unit = 1.0 if state.relative_margin else model.metric.unit
    activation = state.settings["activation"] if is_glvq else "sigmoid"
    return {
        "FEATURES": len(model.features),
        "LABELS": len(model.labels),
        "PROTOTYPES": budget,
        "AXES": len(model.metric.relevance),
        "MATRICES": len(model.metric.matrices),
        "RATE": _number(rate),
        "RELEVANCE_RATE": _number(gain * relevance_rate),
        "ACTIVATION": f"LVQ_{activation.upper().replace('-', '_')}",
        "BETA": _number(state.beta if is_glvq else MARGIN_BETA),
        "ROOTED": int(state.rooted),
        "LARGE_MARGIN": int(not is_glvq),
        "RELATIVE_MARGIN": int(state.relative_margin),
        "MARGIN": _number(state.margin / unit),
        "SOFTNESS": _number(1.0 if is_glvq else state.softness / unit),
    }


def _names(model: SmallModel, prefix: str) -> str:
    def listed(names: Iterable[Any]) -> list[str]:
        return [f"/* {place} */ {_text(name)}" for place, name in enumerate(names)]

    categories = [
        f"/* {place} */ {{{j}, {_text(category)}}}"
        for j, feature in enumerate(model.features)
        for place, category in enumerate(feature.categories)
    ]
    return "\n\n".join(
        [
            _constant(f"char *const {prefix}_features[]", listed(each.name for each in model.features)),
            _constant(f"char *const {prefix}_labels[]", listed(model.labels)),
            _constant(f"{prefix}_category_t {prefix}_categories[]", [*categories, '{-1, ""}']),
        ]
    )


def _tables(model: SmallModel) -> str:
    prototypes = [
        f"{{{_numbers(position)}, {_number(wins)}, 0, 0, {label}}}"
        for position, wins, label in zip(model.positions, model.wins, model.classes, strict=True)
    ]
    exported = [
        "LVQ_STAMP",
        str(len(prototypes)),
        _numbers([0.0, 0.0]),
        _numbers(FIRST_CALIBRATION),
        _numbers(model.metric.relevance),
        _block(map(_range, model.features)),
        _block(prototypes),
    ]
    tables = [
        _constant("char lvq_kinds[LVQ_FEATURES]", [f"LVQ_{feature.kind}" for feature in model.features]),
        _constant("float lvq_weights[LVQ_LABELS]", map(_number, model.class_weights)),
        _constant("lvq_t lvq_exported", exported),
    ]
    if matrices := [_block(map(_numbers, matrix)) for matrix in model.metric.matrices]:
        tables.append(_constant("float lvq_matrices[LVQ_MATRICES][LVQ_AXES][LVQ_FEATURES]", matrices))
    return "\n\n".join(tables)


def _range(feature: Feature) -> str:
    deviation = FIRST_DEVIATION * max(feature.high - feature.low, 0.0)
    values = (
        feature.low,
        feature.high,
        feature.mean,
        deviation,
        feature.mean,
        feature.mean,
        0.0,
        0.0,
        0.0,
        0.0,
    )
    return f"{{{', '.join(map(_number, values))}, 0, -1}}"


def _constant(declaration: str, entries: Iterable[str]) -> str:
    return f"static const {declaration} = {_block(entries)};"


def _block(entries: Iterable[str]) -> str:
    return "{\n" + textwrap.indent("".join(f"{entry},\n" for entry in entries), "    ") + "}"


def _numbers(values: Iterable[float]) -> str:
    return f"{{{', '.join(map(_number, values))}}}"


def _number(value: float) -> str:
    """The shortest text that gives the same float. A compiler would warn of one too small to hold."""
    value = 0.0 if abs(value) < np.finfo(np.float32).tiny else min(max(value, -LARGEST), LARGEST)
    return f"{np.float32(value)!s}f"


def _encoded(name: Any) -> bytes:
    return str(name).encode(errors="backslashreplace")


def _text(name: Any) -> str:
    """A string literal. Two question marks could start a trigraph, and octal cannot run into what follows."""
    if len(data := _encoded(name)) > LONGEST_NAME:
        raise ValueError(
            f"the name {str(name)[:30]!r}... is longer than {LONGEST_NAME:,} bytes, which C may refuse"
        )
    is_plain = set(range(ord(" "), ord("~") + 1)) - set(b'"\\?')
    return '"' + "".join(chr(byte) if byte in is_plain else f"\\{byte:03o}" for byte in data) + '"'
