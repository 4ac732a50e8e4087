"""The same as `ssed infer`."""

import sys

from ssed.cli import main

if __name__ == "__main__":
    sys.exit(main(["infer", *sys.argv[1:]]))
