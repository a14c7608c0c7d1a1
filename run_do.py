"""Runs double oracle from a clone. Installed, the same program is `run-do`."""

import sys

from double_oracle.cli import main

if __name__ == "__main__":
    sys.exit(main())
