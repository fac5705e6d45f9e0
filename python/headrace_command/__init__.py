"""Starts the `headrace` command that a wheel holds, without the time to import the package."""

import os
import sys
from typing import NoReturn


def main() -> NoReturn:
    command = os.path.join(os.path.dirname(__file__), os.pardir, "headrace", "bin", "headrace")
    os.execv(command, ["headrace", *sys.argv[1:]])
