"""The same as `ssed train`."""

import sys

from ssed.cli import main

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:]]))
