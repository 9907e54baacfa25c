"""`online-lvq notify`."""

from argparse import Namespace

from online_lvq._service.notifications.receivers import VARIABLE, receivers


def notify(options: Namespace) -> None:
    """Send a test message to the receivers of notifications."""
    if not (found := receivers(options.addresses)):
        raise ValueError(f"give an address, or set {VARIABLE}")
    failed = []
    for receiver in found:
        if receiver.send("A test from online-lvq", "Notifications reach you here.", is_trouble=False):
            print(f"{receiver.name} has taken the test message.")
        else:
            failed.append(receiver.name)
    if failed:
        raise OSError(f"{' and '.join(failed)} did not take it; to see why, run: apprise -vv -b test ADDRESS")
