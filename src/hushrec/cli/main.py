"""The `hushrec` command. Commands import their work when they run, so that help is quick."""

import io
import sys
from typing import Annotated, NoReturn

import typer

from hushrec.cli import (
    audit,
    comparing,
    demo,
    deploying,
    device,
    evaluating,
    maintaining,
    operating,
    pages,
    replaying,
)
from hushrec.cli.options import command_group
from hushrec.cli.output import note
from hushrec.cli.partner import commands as partner
from hushrec.errors import HushrecError

app = command_group("Recommendations from ratings that no server sees.")
app.add_typer(demo.app)
app.add_typer(evaluating.app)
app.add_typer(replaying.app)
app.add_typer(comparing.app)
app.add_typer(audit.app)
app.add_typer(deploying.init, name="init")
app.add_typer(deploying.serve, name="serve")
app.add_typer(operating.app)
app.add_typer(operating.items, name="items")
app.add_typer(operating.models, name="models")
app.add_typer(operating.tokens, name="tokens")
app.add_typer(maintaining.app)
app.add_typer(maintaining.rotate, name="rotate")
device.app.add_typer(pages.app)
app.add_typer(device.app, name="device")
app.add_typer(partner.app, name="partner")


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(version("hushrec"))
        raise typer.Exit


@app.callback()
def _common(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None: ...


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A terminal or a redirected file may lack "ε" or the letters of a title. Writing
        # each line at once lets Typer meet a closed pipe, which it ends on quietly.
        sys.stdout.reconfigure(errors="backslashreplace", line_buffering=True)
    try:
        app(prog_name="hushrec")
    except HushrecError as error:
        _fail(str(error))
    except OSError as error:
        _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error))


def _fail(cause: str) -> NoReturn:
    note(f"error: {cause}")
    sys.exit(2)
