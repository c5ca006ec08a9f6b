"""Commands that serve pages until they are stopped."""

import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from hushrec.cli.device import Folder
from hushrec.cli.options import Settings, command_group
from hushrec.cli.output import note, watching

if TYPE_CHECKING:
    from hushrec.data.ratings import Ratings

app = command_group()

Browser = Annotated[bool, Option("--open/--no-open", help="Open pages in the browser.")]


@app.command()
def ui(
    folder: Folder,
    port: Annotated[int, Option(min=0, max=65_535, help="On loopback; 0 takes a free one.")] = 0,
    browser: Browser = True,
) -> None:
    """Serve the Jukebox page: search, rate, and see what has left the device."""
    from hushrec.device.device import Device
    from hushrec.service.local import require_server_extra

    require_server_extra()
    from hushrec.service.pages.jukebox_app import serving_jukebox

    with (
        _until_stopped(),
        Device.open(folder) as device,
        serving_jukebox(device, port, fetch=not len(device.catalogue)) as address,
        _announced({"Jukebox": address}, browser),
    ):
        while True:
            time.sleep(1)


def serve_demo(ratings: "Ratings", seed: int | None, browser: bool) -> None:
    from hushrec.service.local import require_server_extra

    require_server_extra()
    from hushrec.evaluation.simulation.showcase import showcase
    from hushrec.service.pages.jukebox_app import serving_jukebox

    with (
        _until_stopped(),
        showcase(Settings().learner(None, ratings), ratings, seed) as running,
        serving_jukebox(running.device) as address,
        _announced({"Operator's page": running.operator_page, "Jukebox": address}, browser),
    ):
        note(f"The deployment's folders are in {running.local.root} until it stops.")
        with watching() as watcher:
            running.train(watcher)
        note("The model is trained, and the device has it.")
        while True:
            time.sleep(1)
            running.local.check()


@contextmanager
def _announced(pages: dict[str, str], browser: bool) -> Iterator[None]:
    from tempfile import TemporaryDirectory

    for name, address in pages.items():
        print(f"{name}: {address}", flush=True)
    note("An address is a key to its page; keep it to yourself. Stop with Ctrl-C.")
    with TemporaryDirectory(prefix="hushrec-") as private:
        for number, address in enumerate(pages.values() if browser else ()):
            _open(address, Path(private, f"{number}.html"))
        yield


def _open(address: str, file: Path) -> None:
    """Other users can read a browser's command line, so it gets a private file that forwards."""
    import webbrowser
    from threading import Thread

    from hushrec.service.pages import render

    file.write_text(render("forward.html", address=address), encoding="utf-8")
    with suppress(webbrowser.Error):
        # Some browsers return only when they are closed.
        Thread(target=webbrowser.get().open, args=[file.as_uri()], daemon=True).start()


@contextmanager
def _until_stopped() -> Iterator[None]:
    """Leave the block quietly at a signal. A second one does not cut the cleaning short."""
    stops = [each for each in signal.Signals if each.name in ("SIGINT", "SIGTERM", "SIGHUP")]

    def stop(*_: object) -> None:
        for each in before:
            signal.signal(each, signal.SIG_IGN)
        raise KeyboardInterrupt

    # What nohup has set to be ignored stays so.
    heeded = [each for each in stops if signal.getsignal(each) != signal.SIG_IGN]
    before = {each: signal.signal(each, stop) for each in heeded}
    try:
        with suppress(KeyboardInterrupt):
            yield
    finally:
        for each, handler in before.items():
            signal.signal(each, handler)
