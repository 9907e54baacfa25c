"""The parts of `online_lvq.plot`."""
