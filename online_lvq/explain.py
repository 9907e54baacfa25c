"""The records that describe a model's prototypes and its answers."""

from online_lvq._model.records import Explanation, Prototype

__all__ = ["Explanation", "Prototype"]
