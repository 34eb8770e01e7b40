"""Starts the command."""

import gc
import os
import sys

_INTERRUPTED = 130


def main() -> None:
    # Starting BLAS threads costs more than checking a small model does.
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    gc.disable()  # the workers collect between files
    try:
        if any(argument.startswith("-") for argument in sys.argv[1:]):
            from qlint.cli.command import app

            app(prog_name="qlint", windows_expand_args=False)  # it would expand options too
        else:  # there is nothing to parse, and loading typer is a sixth of a small run
            from qlint.cli.actions import act

            sys.exit(act(sys.argv[1:], {}))
    except KeyboardInterrupt:
        sys.exit(_INTERRUPTED)
    finally:
        gc.freeze()  # Python's last collection would take a tenth of the run


if __name__ == "__main__":
    main()
