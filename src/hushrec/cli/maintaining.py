"""Commands for the years after the start: backup, restore and rotate."""

import time
from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from hushrec.cli.deploying import DatabaseFile, Folder, database_of
from hushrec.cli.operating import seconds
from hushrec.cli.options import command_group
from hushrec.cli.output import say

app = command_group()
rotate = command_group("Change keys, with an overlap for apps that are not updated yet.")

Recommender = Annotated[Path, Argument(help="The recommender's folder.")]
_OVERLAP = "How long from now apps with the previous file are served, such as 90d."


@app.command()
def backup(
    folder: Folder,
    file: Annotated[Path, Argument(help="A new file. It holds the server's keys.")],
    database_file: DatabaseFile = None,
) -> None:
    """Copy a server's folder and database into one file, also while it serves."""
    from hushrec.service.local import require_server_extra

    require_server_extra()
    from hushrec.service.backups import back_up

    count = back_up(folder, file, partial(database_of, file=database_file))
    say(f"Wrote {file}, with {count:,} records. Keep it secret: it holds the keys.")


@app.command()
def restore(
    folder: Folder,
    file: Annotated[Path | None, Argument(help="From `backup`. A helper needs none.")] = None,
    replace: Annotated[
        bool, Option("--replace", help="Give up the records that the database holds.")
    ] = False,
    database_file: DatabaseFile = None,
) -> None:
    """Put a backup back, also while the server runs, or into a new folder."""
    from hushrec.service.local import require_server_extra

    require_server_extra()
    from hushrec.service import backups

    database = partial(database_of, file=database_file)
    if backups.restore(folder, file, database, replace=replace):
        say(f"Restored {folder}. Running trainings are abandoned; have them started again.")
    else:
        say(f"Restored {folder}. Issue and revoke again the tokens that changed after the backup.")


@rotate.command("helper")
def rotate_helper(
    folder: Folder,
    finish: Annotated[
        bool, Option("--finish", help="Erase the previous key, once the overlap has ended.")
    ] = False,
) -> None:
    """Give the helper a new key. It opens seals to the previous one too."""
    from hushrec.service import rotation

    if finish:
        rotation.finish_helper(folder)
        say("Erased the previous key. Restart the helper.")
    else:
        rotation.rotate_helper(folder)
        say(f"Restart the helper, then send {folder / 'public.toml'} to the recommender.")


@rotate.command("recommender")
def rotate_recommender(
    folder: Recommender,
    overlap: Annotated[str, Option(metavar="TIME", help=_OVERLAP)],
    helper: Annotated[
        Path | None, Option(metavar="FILE", help="The helper's public.toml, after it has rotated.")
    ] = None,
) -> None:
    """Give the recommender new keys, and write the deployment file that pins them."""
    from hushrec.service import rotation

    now = time.time()
    rotation.rotate_recommender(folder, helper, now + seconds(overlap), now)
    say(f"Restart the recommender, then ship the new {folder / 'deployment.toml'} in the app.")


@rotate.command("overlap")
def rotate_overlap(
    folder: Recommender, overlap: Annotated[str, Argument(metavar="TIME", help=_OVERLAP)]
) -> None:
    """Lengthen or shorten the overlap. 0 ends it, and erases the previous keys."""
    from hushrec.service import rotation

    now = time.time()
    rotation.move_overlap(folder, now + seconds(overlap), now)
    say("Restart the recommender.")
