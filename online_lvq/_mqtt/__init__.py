"""The MQTT service behind `online-lvq serve`."""
