"""The `wsau` command. Subcommands import their dependencies lazily to keep `--help` fast."""

import os
import signal
import sys
from typing import Any

import click

from wsau_app import __version__
from wsau_app.cli.analyze import analyze
from wsau_app.cli.calibrate import calibrate
from wsau_app.cli.study import study
from wsau_app.cli.train import evaluate, info, train
from wsau_app.core.concurrency import configure_process
from wsau_app.core.errors import (
    OUT_OF_MEMORY_MESSAGE,
    OverwriteError,
    UsageError,
    WsauError,
    convert_os_error,
)
from wsau_app.core.system_libraries import convert_load_error

_INTERRUPTED_EXIT_STATUS = 130


class _ErrorHandlingGroup(click.Group):
    def invoke(self, context: click.Context) -> Any:
        """Convert every expected exception into one message and an exit status."""
        try:
            return super().invoke(context)
        except KeyboardInterrupt:
            click.echo("wsau: interrupted", err=True)
            context.exit(_INTERRUPTED_EXIT_STATUS)
        except BrokenPipeError:  # the reader of standard output closed the pipe
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            context.exit(0)
        except OSError as error:
            failure = convert_os_error(error.filename or "output", error)
        except ImportError as error:
            failure = convert_load_error(error)
        except MemoryError:
            failure = WsauError(OUT_OF_MEMORY_MESSAGE)
        except OverwriteError as error:
            failure = UsageError(f"{error}; choose another output, or add --overwrite")
        except WsauError as error:
            failure = error
        click.echo(f"wsau: {failure}", err=True)
        sys.exit(2 if isinstance(failure, UsageError) else 1)


@click.group(
    cls=_ErrorHandlingGroup,
    invoke_without_command=True,
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(__version__, prog_name="wsau")
@click.pass_context
def wsau(context: click.Context) -> None:
    """Facial action units from a webcam, videos or photos. With no command, opens the window."""
    if context.invoked_subcommand is None:
        context.invoke(gui)


@wsau.command()
@click.argument("source", required=False)
@click.option("--model", metavar="FILE", help="A model file, or `default` or `paper`.")
def gui(source: str | None = None, model: str | None = None) -> None:
    """Open the window on a video, a picture, a folder or camera:N."""
    from wsau_app.gui.app import run_application

    sys.exit(run_application(source, model))


@wsau.command("clear-cache")
def clear_cache() -> None:
    """Delete the kept recordings and the cached measurements of faces."""
    from wsau_app.core import paths
    from wsau_app.storage import cache

    megabytes = cache.clear_cache() / 1e6
    click.echo(f"Removed {megabytes:.1f} MB from {paths.get_cache_directory()}", err=True)


for _command in (analyze, study, calibrate, train, evaluate, info):
    wsau.add_command(_command)


def main() -> None:
    configure_process()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # clean up as for Ctrl-C
    wsau(prog_name="wsau", windows_expand_args=True)
