"""A real Home Assistant with nothing but MQTT, run by a Python that has it: home_assistant.py PORT FOLDER.

For each line on standard input it prints its devices, and the states of their entities.
"""

import asyncio
import json
import logging
import sys
from pathlib import Path
from types import MappingProxyType

from homeassistant import bootstrap, config_entries, core, loader
from homeassistant.helpers import device_registry, entity_registry


def devices(hass):
    found = {device.id: (device.name, {}) for device in device_registry.async_get(hass).devices.values()}
    for entity in entity_registry.async_get(hass).entities.values():
        if state := hass.states.get(entity.entity_id):
            found[entity.device_id][1][entity.original_name] = state.state
    return dict(found.values())


async def main(port, folder):
    # It scolds its own MQTT integration, if a retained discovery happens to arrive while that is starting.
    logging.getLogger("homeassistant.helpers.frame").setLevel(logging.ERROR)
    Path(folder, "configuration.yaml").touch()
    hass = core.HomeAssistant(folder)
    hass.config.skip_pip = True
    loader.async_setup(hass)
    hass.config_entries = config_entries.ConfigEntries(hass, {})
    await bootstrap.async_load_base_functionality(hass)
    hass.config.components.update({"http", "file_upload"})  # so that no web server starts
    await hass.async_start()
    entry = config_entries.ConfigEntry(
        domain="mqtt",
        title="broker",
        data={"broker": "127.0.0.1", "port": int(port)},
        options={},
        source="user",
        version=2,
        minor_version=1,
        unique_id=None,
        discovery_keys=MappingProxyType({}),
        subentries_data=[],
    )
    await hass.config_entries.async_add(entry)
    while await asyncio.to_thread(sys.stdin.readline):
        print(json.dumps(devices(hass)), flush=True)
    await hass.async_stop()


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
