"""Which topics the service listens to, what each means, and which are its own."""

import hashlib
import itertools
import re
from typing import NamedTuple

LONGEST_KEY = 200
OUTPUTS = ("prediction", "receipt", "event", "condition")
NODE = "online_lvq_"  # begins our level in Home Assistant's topics
_PLACES = ("{key}", "{group}", "{channel}")
_OWN = re.compile(
    rf"sensors/[^/]*/({'|'.join(OUTPUTS)})|online-lvq/[^/]*/availability|.*/{NODE}[^/]*/\w+/config"
)


class Route(NamedTuple):
    kind: str  # "reading", "label", "birth" or "other"
    key: str = ""
    is_free: bool = False  # whether a pattern matches, so that the payload may have any shape
    is_ours: bool = False  # whether the topic is one of the two that are always read
    group: str | None = None
    channel: str | None = None
    before: str = ""  # the levels before the key, and those after it, without the channel
    after: str = ""
    is_spelled_out: bool = False  # the pattern has no wildcard before the key


class Topics:
    def __init__(self, patterns: list[str], client_id: str, home_assistant: str | None) -> None:
        self._patterns = [*map(_parsed, patterns)]
        if home_assistant is not None and not re.fullmatch(r"[^+#]*[^+#/]", home_assistant):
            raise ValueError(f"--home-assistant {home_assistant!r} must be a topic without wildcards")
        self.client_id, self.home_assistant = client_id, home_assistant
        self.availability = f"online-lvq/{slug(client_id)}/availability" if home_assistant else None
        self._birth = home_assistant and f"{home_assistant}/status"
        self.has_groups = any("{group}" in levels for levels in self._patterns)
        filters = ["sensors/+/reading", "sensors/+/label", *filter(None, [self._birth])]
        filters += ["/".join("+" if level in _PLACES else level for level in each) for each in self._patterns]
        # A broker may send a message once for each filter that it matches.
        self.filters = [
            each for each in dict.fromkeys(filters) if not any(_covers(f, each) for f in filters if f != each)
        ]

    def route(self, topic: str) -> Route | None:
        """None for the service's own output."""
        levels, route = topic.split("/"), Route("other")
        if len(levels) == 3 and levels[0] == "sensors" and levels[2] in ("reading", "label"):
            route = Route(levels[2], levels[1], is_ours=True)
        elif topic == self._birth:
            return Route("birth")
        elif _OWN.fullmatch(topic):
            return None
        if route.kind != "label":
            for pattern in self._patterns:
                if _matches(pattern, levels):
                    key, group, channel = map(dict(zip(pattern, levels, strict=False)).get, _PLACES)
                    if not route.is_ours or (key == route.key and channel is None):
                        origin = _origin(pattern, levels)
                        return Route("reading", key or "", True, route.is_ours, group, channel, *origin)
        return route


def output(key: str, kind: str) -> str:
    return f"sensors/{key}/{kind}"


def slug(text: str) -> str:
    """Of letters, digits, hyphens and underscores, and different for each text."""
    plain = re.sub(r"[^A-Za-z0-9-]", "_", text)[:40]
    return text if plain == text else f"{plain}_{hashlib.sha256(ascii(text).encode()).hexdigest()[:12]}"


def _parsed(pattern: str) -> list[str]:
    levels = pattern.split("/")
    for place, level in enumerate(levels, 1):
        is_wildcard = level in (*_PLACES, "+") or (level, place) == ("#", len(levels))
        if not is_wildcard and set(level) & set("{}+#"):
            raise ValueError(
                f"--readings {pattern!r}: the level {level!r} must be plain text, "
                f"{', '.join(_PLACES)}, + or a last #"
            )
    if "{key}" not in levels or any(levels.count(place) > 1 for place in _PLACES):
        raise ValueError(
            f"--readings {pattern!r} needs one {{key}}, and at most one {{group}} and {{channel}}"
        )
    if _OWN.fullmatch(pattern) or re.fullmatch("sensors/[^/]*/label", pattern):
        raise ValueError(f"--readings {pattern!r} is a topic that the service uses for something else")
    return levels


def _origin(pattern: list[str], levels: list[str]) -> tuple[str, str, bool]:
    at, own = pattern.index("{key}"), levels.copy()
    if "{channel}" in pattern:
        own[pattern.index("{channel}")] = "+"
    return "/".join(own[:at]), "/".join(own[at + 1 :]), "+" not in pattern[:at]


def _matches(pattern: list[str], levels: list[str]) -> bool:
    for wanted, level in itertools.zip_longest(pattern, levels):
        if wanted == "#":
            return True
        if level in (None, "#") or wanted not in (level, "+", *_PLACES):
            return False
    return True


def _covers(wider: str, other: str) -> bool:
    return _matches(wider.split("/"), other.split("/")) and (wider[0] == "$" or other[0] != "$")
