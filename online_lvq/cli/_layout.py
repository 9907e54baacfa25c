"""Lining up the columns of a file without a header, as `evaluate` saw them."""

import re
from pathlib import Path
from typing import Any

from online_lvq._ingest.tables.table import Table
from online_lvq._model.storable import from_part, storable_engine
from online_lvq._storage import archive
from online_lvq._storage.files import replacing
from online_lvq._storage.part import Part


def save_with_layout(model: Any, path: Path, table: Table, target: str) -> None:
    part = storable_engine(model).to_part()
    if not table.has_header:
        part.parts["layout"] = Part("layout", values={"columns": table.names, "target": target})
    with replacing(path) as temporary:
        temporary.write_bytes(archive.pack(part))


def load_with_layout(path: Path) -> tuple[Any, dict[str, Any]]:
    with path.open("rb") as file:
        part = archive.unpack(file)
    return from_part(part), part.parts["layout"].values if "layout" in part.parts else {}


def lined_up(names: list[str], features: list[str], layout: dict[str, Any]) -> list[str]:
    """The name that each column of a file without a header had when the model was trained."""
    places = sorted({int(found[1]) for name in features if (found := re.match(r"column(\d+)(=|$)", name))})
    if not places:
        return names
    whole = layout.get("columns") or (names if len(names) >= places[-1] else [])
    choices = [
        whole,
        [name for name in whole if name != layout.get("target")],
        [f"column{j}" for j in places],
    ]
    for choice in choices:
        if len(choice) == len(names):
            return choice
    widths = " or ".join(map(str, sorted({len(choice) for choice in choices if choice})))
    raise ValueError(
        f"the file has {len(names)} columns and no header; to line up with the model it needs {widths}"
    )
