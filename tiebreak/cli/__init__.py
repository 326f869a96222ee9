"""The `tiebreak` command."""

import argparse
import os
import sys
import traceback
from collections.abc import Sequence
from importlib import metadata
from typing import NoReturn

from tiebreak.cli import diff, doctor, expect, fuzz, listing, report, run
from tiebreak.errors import UsageError

INTERRUPTED, INTERNAL_ERROR, USAGE_ERROR = 2, 3, 4


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}; see `{self.prog} --help`")


def main(arguments: Sequence[str] | None = None) -> int:
    parser = _Parser(
        prog="tiebreak",
        description="Judge sort, soft-sort and reduction kernels against NumPy oracles.",
        epilog="Exit codes: 0 conforms, 1 does not, 2 interrupted, 3 internal error, 4 usage, "
        "5 nothing judged.",
    )
    parser.add_argument("--version", action="version", version=metadata.version("tiebreak"))
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for command in (run, fuzz, listing, report, diff, expect, doctor):
        command.register(commands)
    try:
        options = parser.parse_args(arguments)
        return int(options.run(options))
    except UsageError as error:
        print(f"tiebreak: {error}", file=sys.stderr)
        return USAGE_ERROR
    except KeyboardInterrupt:
        return INTERRUPTED
    except BrokenPipeError:  # The reader, such as `head`, has all that it wants.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except Exception:
        traceback.print_exc()
        return INTERNAL_ERROR
