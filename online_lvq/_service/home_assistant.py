"""The messages by which Home Assistant discovers each key as a device."""

from online_lvq import __version__
from online_lvq._ingest.payloads import Body
from online_lvq._service.topics import NODE, Topics, output, slug

# Home Assistant shows the text "None" as unknown, and takes no state of more than 255 characters.
_ENTITIES = {
    ("sensor", "state"): {
        "name": "State",
        "value_template": "{{ (value_json.state | string)[:255] }}",
        "icon": "mdi:state-machine",
    },
    ("sensor", "confidence"): {
        "name": "Confidence",
        "value_template": "{{ value_json.confidence and (100 * value_json.confidence) | round }}",
        "unit_of_measurement": "%",
        "state_class": "measurement",
    },
    ("binary_sensor", "problem"): {
        "name": "Problem",
        "value_template": "{{ 'ON' if value_json.problem else 'OFF' }}",
        "device_class": "problem",
    },
    ("binary_sensor", "reporting"): {
        "name": "Reporting",
        "value_template": "{{ 'OFF' if value_json.get('silent') else 'ON' }}",
        "device_class": "connectivity",
    },
}


def configurations(topics: Topics, key: str) -> dict[str, Body]:
    """By topic. There are none unless the service was asked for them."""
    node = NODE + slug(f"{key} {topics.client_id}")
    common = {
        "state_topic": output(key, "condition"),
        "availability_topic": topics.availability,
        "device": {"identifiers": [node], "name": key, "model": "online_lvq", "sw_version": __version__},
        "origin": {"name": "online_lvq", "sw_version": __version__},
    }
    return {
        f"{topics.home_assistant}/{platform}/{node}/{name}/config": own
        | common
        | {"unique_id": f"{node}_{name}"}
        for (platform, name), own in _ENTITIES.items()
        if topics.home_assistant
    }
