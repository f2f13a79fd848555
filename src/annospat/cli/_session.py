"""What surrounds every command: one-line errors and warnings, and a clean stop."""

from __future__ import annotations

import atexit
import errno
import gc
import re
import signal
import sys
import warnings
from collections.abc import Mapping
from typing import Any, TextIO

import click

from ._options import FLAGS

_KEYWORD = re.compile(r"""(?<![\w'"-])(\w+)=(?:True|"([^"]*)"|'([^']*)'|(-?\d+(?:\.\d+)?))?""")
OWN_PROCESS = object()

_INTERRUPTED = 130
_OBJECTS_PER_COLLECTION = 200_000  # imports make that many, and none of them is garbage


def in_flags(message: object, flags: Mapping[str, str] = FLAGS) -> str:
    """Return a message of the library on one line, with `missing="drop"` spelled `--missing drop`."""

    def respell(keyword: re.Match[str]) -> str:
        if keyword[1] not in flags:
            return keyword[0]
        value = keyword[2] or keyword[3] or keyword[4] or ""
        plain = re.fullmatch(r"[\w-]*|[-\d.]{2,}", value)
        return f"{flags[keyword[1]]} {value if plain else repr(value)}".rstrip()

    return _KEYWORD.sub(respell, " ".join(str(message).splitlines()))


def say(text: str = "", *, err: bool = False) -> None:
    """Print a line. Names from users' files can't send commands to the terminal."""
    click.echo(re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", " ", text), err=err)


def _show_warning(
    message: Warning | str,
    category: type[Warning],
    filename: str,
    lineno: int,
    file: TextIO | None = None,
    line: str | None = None,
) -> None:
    say(f"Warning: {in_flags(message)}", err=True)


def _terminate(number: int, frame: object) -> None:
    raise SystemExit(128 + number)


class Commands(click.Group):
    """Runs a command so that bad input is one line on stderr, and any stop unwinds the stack."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        """Return the commands in the order in which they were added."""
        return list(self.commands)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """Run as the installed program, which has the process to itself."""
        gc.set_threshold(_OBJECTS_PER_COLLECTION)
        atexit.register(gc.freeze)  # or Python searches all objects for cycles, again and again, as it exits
        # A cluster's time limit sends this, and unfinished files should go as they do after Ctrl-C.
        signal.signal(signal.SIGTERM, _terminate)
        return self.main(*args, obj=OWN_PROCESS, **kwargs)

    def invoke(self, ctx: click.Context) -> Any:
        """Run the chosen command."""
        try:
            with warnings.catch_warnings():
                warnings.showwarning = _show_warning
                warnings.simplefilter("ignore", FutureWarning)  # between libraries: no user can act on them
                return super().invoke(ctx)
        except KeyboardInterrupt:
            say("Interrupted.", err=True)
            ctx.exit(_INTERRUPTED)
        except MemoryError:
            raise click.ClickException("Out of memory. Use a .zarr input with --scheduler.") from None
        except (ValueError, OSError, ImportError) as error:
            if getattr(error, "errno", None) == errno.EPIPE:
                raise
            raise click.ClickException(in_flags(error)) from None


def go_without_dask() -> None:
    """Keep anndata from importing Dask and xarray, which is a third of its import time."""
    if click.get_current_context().obj is OWN_PROCESS and "anndata" not in sys.modules:
        for name in ("dask", "xarray"):
            sys.modules.setdefault(name, None)  # type: ignore[arg-type]
