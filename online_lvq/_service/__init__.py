"""What `online-lvq serve` runs: the MQTT loop, which starts at `service.py`, and the console."""
