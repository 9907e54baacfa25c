"""`online-lvq serve`, called from Python with the same flags. Needs the extra `mqtt` and a broker."""

import sys

from online_lvq.cli import main

if __name__ == "__main__":
    sys.exit(main(["serve", *sys.argv[1:]]))
