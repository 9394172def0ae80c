"""The `ctxopt` command: its subcommands, and what becomes of an error."""

import atexit
import gc
import io
import os
import sys
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from ctxopt.cli import (
    bandit,
    cache,
    eval,
    explain,
    flatten,
    init,
    interrupts,
    playbook,
    profile,
    propose,
    record,
    report,
    run,
    search,
    source,
    trim,
)
from ctxopt.core.errors import CtxoptError
from ctxopt.report.console import describe, say, tell
from ctxopt.report.wrapping import WIDEST
from ctxopt_parser.errors import RewriteBug, SourceError


class _Commands(TyperGroup):
    def invoke(self, ctx: Any) -> Any:
        try:
            return super().invoke(ctx)
        except SourceError as error:
            message, code = "\n".join(map(describe, error.findings)), 2
        except CtxoptError as error:
            message, code = f"error: {error}", error.exit_code
        except RewriteBug as error:
            message, code = (
                f"error: this is a bug in ctxopt, and no file was changed. Please report it.\n{error}",
                2,
            )
        except KeyboardInterrupt:
            message, code = interrupts.MESSAGE, interrupts.EXIT_CODE
        except BrokenPipeError:  # the reader, such as `head`, has seen enough
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            raise typer.Exit from None
        except OSError as error:
            message, code = f"error: {error.filename or 'the system'}: {error.strerror or error}.", 2
        tell(message)
        raise typer.Exit(code)


app = typer.Typer(
    cls=_Commands,
    help="Find what an agent's model should see, and write the answer into the source as a small diff.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,  # plain help starts faster
    pretty_exceptions_enable=False,  # a traceback with locals could show a key
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": WIDEST},
)
app.command(context_settings=record.SETTINGS)(record.record)
app.command()(profile.profile)
app.command()(trim.trim)
app.command()(init.init)
app.command()(propose.propose)
app.command()(source.check)
app.command()(source.sites)
app.command()(run.run)
app.command("eval")(eval.evaluate)
app.command()(search.search)
app.command()(source.select)
app.command()(flatten.flatten)
app.command()(explain.explain)
app.command()(report.report)
app.add_typer(playbook.app, name="playbook")
app.add_typer(bandit.app, name="bandit")
app.add_typer(cache.app, name="cache")


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        say(f"ctxopt {version('agentscript-ctxopt')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", help="Show the version.", callback=_show_version, is_eager=True)
    ] = False,
) -> None:
    pass


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # as a diff or JSON must be, in any locale
    # Searching the libraries for garbage, as they load and again at exit, takes a fifth of a short command.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    # Typer prepares every command's options before it runs any, so it is given only the one that is named.
    named = [
        c for c in app.registered_commands if [c.name or getattr(c.callback, "__name__", "")] == sys.argv[1:2]
    ]
    if named:
        app.registered_commands, app.registered_groups = named, []
    app(prog_name="ctxopt")
