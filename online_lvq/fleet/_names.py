"""A group's names for alarms. Each is a set of prototypes: the departures of what has that label."""

from collections.abc import Collection, Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from online_lvq._detector.verdicts import Direction
from online_lvq.fleet._departures import LEVEL, ROUGHNESS, Departure

SIZE_WEIGHT = 0.3  # of the logarithm of two departures' ratio in size, beside the gap between directions
# A normal name could hide a fault, so it must also agree in size, and not be far outlasted.
MOST_LARGER, MOST_SMALLER, MOST_LONGER, BRIEF = 0.4, 0.7, 4, 8
CLEAR = 1.5  # the size of a shift of four units. A smaller stretch may be nothing but the weather.
LEADING = 0.5  # of a departure's largest part
SHARPNESS, CLOSEST = 4.0, 0.01  # of rival names, each has a share by this power of its nearness


class Prototype(NamedTuple):
    y: Any
    departure: Departure
    is_alarm: bool  # or else a labelled stretch


class Name(NamedTuple):
    y: Any = None
    chance: float = 0.0


class Names:
    def __init__(self, prototypes: list[Prototype], normal: Collection[Any]) -> None:
        clear = [each for each in prototypes if each.is_alarm or _size(each.departure) >= CLEAR]
        kept = [each for each in prototypes if each.y not in normal]
        kept += [each for each in clear if each.y in normal]
        self._labels = list(dict.fromkeys(each.y for each in kept))
        self._owners = np.array([self._labels.index(each.y) for each in kept], int)
        self._is_normal = np.array([each.y in normal for each in kept], bool)
        self._space = Space([each.departure for each in kept])
        self.directions = {way for each in clear if each.y not in normal for way in _ways(each.departure)}
        self.faults = _faults(prototypes, normal)

    def __bool__(self) -> bool:
        return bool(self._labels)

    def identify(self, departures: Sequence[Departure]) -> list[Name]:
        """For each, the label of the nearest prototype whose radius it lies in."""
        if not self:
            return [Name()] * len(departures)
        distances, fits = self._space.compare(departures, self._is_normal)
        nearness = np.where(fits, distances.clip(CLOSEST) ** -SHARPNESS, 0.0)
        return [*map(self._name, departures, distances / self._space.radii, nearness)]

    def _name(self, departure: Departure, in_radii: NDArray[Any], nearness: NDArray[Any]) -> Name:
        """Its chance halves towards the radius, is less on a few samples, and is shared with rival names."""
        if not nearness.any():
            return Name()
        winner = self._owners[nearness.argmax()]
        supports = np.zeros(len(self._labels))
        np.maximum.at(supports, self._owners, nearness)
        fit = 1 - in_radii[self._owners == winner].min() ** 2 / 2
        evidence = departure.n / (departure.n + 0.5)
        return Name(self._labels[winner], float(fit * evidence * supports[winner] / supports.sum()))


class Space:
    """Departures, laid out so that others can be compared with them."""

    def __init__(self, departures: Sequence[Departure]) -> None:
        lists = dict.fromkeys(each.columns for each in departures)
        self._places = {name: i for i, name in enumerate(dict.fromkeys(n for each in lists for n in each))}
        self._parts, self._sizes, self._lengths = self._laid_out(departures)
        self.radii = np.array([each.radius for each in departures])

    def compare(self, others: Sequence[Departure], strictly: Any) -> tuple[NDArray[Any], NDArray[Any]]:
        """A row for each of the others: its distances, and whether each of these would name it."""
        parts, sizes, lengths = self._laid_out(others)
        sizes, lengths = sizes[:, None], lengths[:, None]
        with np.errstate(invalid="ignore", divide="ignore"):
            cosines = (parts @ self._parts.T / (sizes * self._sizes)).clip(max=1.0)
            distances = np.sqrt(2 - 2 * cosines + (SIZE_WEIGHT * np.log(sizes / self._sizes)) ** 2)
        distances = np.nan_to_num(distances, nan=np.inf, posinf=np.inf)
        agrees = (self._sizes - MOST_SMALLER <= sizes) & (sizes <= self._sizes + MOST_LARGER)
        agrees &= lengths <= MOST_LONGER * self._lengths + BRIEF
        return distances, (distances < self.radii) & (agrees | ~np.asarray(strictly))

    def _laid_out(self, departures: Sequence[Departure]) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any]]:
        """A column that none of these has counts only in the size."""
        parts = np.zeros((len(departures), 3, len(self._places) + 1))
        places: dict[tuple[Hashable, ...], Any] = {}
        for row, each in zip(parts, departures, strict=True):
            if each.columns not in places:
                places[each.columns] = np.array([self._places.get(name, -1) for name in each.columns], int)
            row[:, places[each.columns]] = each.parts
        sizes = np.array([*map(_size, departures)])
        lengths = np.array([each.n for each in departures])
        return parts[:, :, :-1].reshape(len(departures), 3 * len(self._places)), sizes, lengths


def kinds(departures: Sequence[Departure]) -> list[list[int]]:
    """The places of those that are alike. Whatever the first of a kind is called, that names the rest."""
    names = Space(departures).compare(departures, True)[1].T | np.eye(len(departures), dtype=bool)
    is_left, found = np.ones(len(departures), bool), []
    while is_left.any():
        first = int(((names & is_left).sum(axis=1) * is_left).argmax())
        found.append([first, *(i for i in (names[first] & is_left).nonzero()[0].tolist() if i != first)])
        is_left[found[-1]] = False
    return found


def _size(departure: Departure) -> float:
    return float(np.linalg.norm(departure.parts))


def _ways(departure: Departure) -> list[Direction]:
    parts = departure.parts
    least = LEADING * abs(departure.parts).max(initial=0.0)
    return [
        Direction(departure.columns[j], bool(aspect >= ROUGHNESS), bool(parts[aspect, j] > 0))
        for aspect, j in np.argwhere(abs(parts) > least)
        if aspect == LEVEL or parts[aspect, j] > 0
    ]


def _faults(prototypes: list[Prototype], normal: Collection[Any]) -> set[Any]:
    """The classes that stand for alarms. Until some class is called normal, those that mostly lay on them."""
    leads: dict[Any, int] = {}
    for each in prototypes:
        leads[each.y] = leads.get(each.y, 0) + (2 * each.departure.n if each.is_alarm else -each.departure.n)
    alarmed = {each.y for each in prototypes if each.is_alarm}
    return {y for y in alarmed if y not in normal and (normal or leads[y] > 0)}
