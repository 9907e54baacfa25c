"""Optional dependencies."""

import importlib
from types import ModuleType


def require(module: str, extra: str) -> ModuleType:
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"this needs {error.name}, from online_lvq's '{extra}' extra. "
            f'In the folder of the online_lvq checkout, run: python -m pip install ".[{extra}]"',
            name=error.name,
        ) from error
