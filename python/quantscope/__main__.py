"""The `quantscope` command of an installed wheel, which is the program beside this file."""

import os
import sys
from pathlib import Path


def main() -> None:
    program = Path(__file__).parent / "bin" / "quantscope"
    os.execv(program, [str(program), *sys.argv[1:]])


if __name__ == "__main__":
    main()
