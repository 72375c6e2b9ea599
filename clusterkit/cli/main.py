"""The entry point: how a command is run, and how each kind of failure ends."""

import gc
import os
import signal
import sys
from collections.abc import Sequence
from types import FrameType

from clusterkit.errors import ClusterkitError
from clusterkit.report.content import tell
from clusterkit.support import limits
from clusterkit.vocabulary import printable

_INTERRUPTED = 130
_COMPLETE = "_CLUSTERKIT_COMPLETE"
_ENDINGS = ("SIGTERM", "SIGHUP", "SIGBREAK")


def run(arguments: Sequence[str]) -> int:
    """Run one command and return its exit status."""
    # Not before `main` has told the collector to wait.
    import click

    from clusterkit.cli.commands import commands

    if request := os.environ.get(_COMPLETE):
        from click.shell_completion import shell_complete

        return shell_complete(commands, {}, "clusterkit", _COMPLETE, request)
    try:
        with (
            limits.spared(),
            commands.make_context("clusterkit", list(arguments)) as context,
        ):
            commands.invoke(context)
        sys.stdout.flush()
    except click.exceptions.Exit as ending:
        return ending.exit_code
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        return error.exit_code
    except click.ClickException as error:
        return _fail(error.format_message(), error.exit_code)
    except ClusterkitError as error:
        return _fail(error.text, error.exit_status)
    except MemoryError:
        return _fail("out of memory; set --max-memory to work from a scratch file", 1)
    except KeyboardInterrupt:
        return _INTERRUPTED
    except BrokenPipeError:
        pass  # the reader has what it wanted, as with `| head`
    return 0


def _fail(message: str, status: int) -> int:
    tell(f"Error: {printable(message)}")
    return status


def _terminate(number: int, frame: FrameType | None) -> None:
    raise SystemExit(128 + number)  # unwinding removes half-written files


def main() -> None:
    # Our own threads do the work, and starting BLAS's would only slow NumPy's import.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Imports make many objects and little garbage.
    gc.set_threshold(200_000)
    # Once a block this large has been freed, glibc keeps smaller ones for reuse rather than
    # fetching fresh pages from the system for every temporary array.
    bytes(30 << 20)
    for number in signal.Signals:
        # Under nohup a hang-up is ignored, and must stay so.
        if number.name in _ENDINGS and signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, _terminate)
    # Python leaves a closed stream as None. These stand-ins refuse writes like any other.
    sys.stdout = sys.stdout or os.fdopen(os.open(os.devnull, os.O_RDONLY), "w")
    sys.stderr = sys.stderr or os.fdopen(os.open(os.devnull, os.O_RDONLY), "w")
    status = run(sys.argv[1:])
    # What a failed write left in the buffer must not be tried again at exit.
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    gc.freeze()  # spares a last collection of everything
    sys.exit(status)
