"""`online-lvq recover`."""

from argparse import Namespace

from online_lvq.fleet._store.files import recover_file


def recover(options: Namespace) -> None:
    """Save all that can be read of a fleet's damaged database."""
    original, losses = recover_file(options.database)
    print(f"{options.database} is sound again. The file as it was is now {original}.")
    if losses:
        print(f"Some rows could not be read, and are gone from: {', '.join(sorted(losses))}.")
    if losses & {"checkpoints", "log", "templates"}:
        print("Some models have lost what they learned. Look at them, or restore a backup instead.")
