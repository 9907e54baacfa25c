"""The files that a command writes."""

import warnings
from argparse import Namespace
from pathlib import Path
from typing import Any

from online_lvq._extras import require
from online_lvq._ingest.notices import notice


def check_outputs(options: Namespace, **paths: Path | None) -> None:
    """By their flags. Fail before the work, not after it."""
    read = [path.resolve() for path in (options.file, getattr(options, "labels", None)) if path]
    for flag, path in paths.items():
        if path is not None and (path.is_dir() or not path.resolve().parent.is_dir()):
            raise ValueError(f"--{flag} {path} must name a file in a folder that exists")
        if path is not None and path.resolve() in read:
            raise ValueError(f"--{flag} would overwrite the file being read")
    if plot := paths.get("plot"):
        formats = require("matplotlib.backend_bases", "plot").FigureCanvasBase.get_supported_filetypes()
        if plot.suffix[1:].lower() not in formats:
            raise ValueError(f"--plot {plot} must end in an image type, such as .png, .svg or .pdf")


def new_figure(width: float, height: float) -> Any:
    return require("matplotlib.figure", "plot").Figure(figsize=(width, height), layout="constrained")


def save_figure(figure: Any, path: Path) -> None:
    with warnings.catch_warnings(record=True) as caught:
        figure.savefig(path)
    if any("Glyph" in str(warning.message) for warning in caught):
        notice("the picture's font lacks some characters of your names; set another in matplotlibrc")
