"""Changing a role's keys while apps with the previous deployment file go on working.

The previous keys are written first and the file that others pin last, so that a command which was
cut short can be repeated.
"""

import os
from pathlib import Path

from msgspec.structs import replace

from hushrec.crypto.sealing import Unsealer
from hushrec.crypto.signing import Signer
from hushrec.data.files import erase_file, replace_file
from hushrec.errors import InputError
from hushrec.io.documents import read_document, rewrite_document
from hushrec.protocol.sums.base import Sharing
from hushrec.service import folders
from hushrec.service.folders import (
    AppKeys,
    HelperFolder,
    HelperPublic,
    RecommenderFolder,
    RecommenderPublic,
)


def rotate_helper(folder: Path) -> None:
    own = HelperFolder.read(folder)
    secure_sum, pinned = own.public.sum.secure_sum(), own.public.sum.keys[0]
    if not secure_sum.sealed:
        raise InputError(
            f"reports under two {secure_sum.name} keys cannot be added, so its key cannot "
            "overlap with another; make a new helper, and update every app at once"
        )
    if not own.previous_key:
        replace_file(folder / folders.IDENTITY, folders.ROLE_IDENTITY.encode(own.identity))
        replace_file(folder / folders.PREVIOUS, folders.HELPER_SECRET.encode(own.secret_key))
    elif Unsealer(own.previous_key).public != pinned:
        raise InputError(
            "the helper still has the key before this one; once no app needs it, run "
            f"`hushrec rotate helper {folder} --finish`"
        )
    key = secure_sum.deal(Sharing(), lambda: None)
    replace_file(folder / folders.SECRET, folders.HELPER_SECRET.encode(key.secrets[0]))
    keys = replace(own.public.sum, keys=(key.public,))
    rewrite_document(folder / folders.PUBLIC, replace(own.public, sum=keys, previous_key=pinned))


def finish_helper(folder: Path) -> None:
    own = HelperFolder.read(folder)
    if not own.previous_key or Unsealer(own.previous_key).public != own.public.previous_key:
        raise InputError("the helper has no previous key to erase; rotate it first")
    erase_file(folder / folders.PREVIOUS)


def rotate_recommender(folder: Path, helper: Path | None, until: float, now: float) -> None:
    """New signing and model keys, and the helper's new key if its `public.toml` is given."""
    own = RecommenderFolder.read(folder)
    deployment, previous = own.deployment, own.previous
    theirs = read_document(helper, HelperPublic) if helper else own.helper
    if deployment.sum.keys not in (theirs.sum.keys, (theirs.previous_key,)):
        raise InputError(
            f"{helper} does not follow from the helper's key that apps pin; ask for the "
            "public.toml that `hushrec rotate helper` wrote"
        )
    if not previous or previous.name != deployment.key_name:
        if previous and now < previous.until:
            raise InputError(
                "apps with the file before this one are still served; wait, or end that with "
                f"`hushrec rotate overlap {folder} 0`"
            )
        previous = own.current
    replace_file(folder / folders.IDENTITY, folders.ROLE_IDENTITY.encode(own.identity))
    _keep(folder, previous, until)
    secrets = replace(own.secrets, signing_key=os.urandom(32), model_key=os.urandom(32))
    key, public = Signer(secrets.signing_key).public, folder / folders.PUBLIC
    replace_file(folder / folders.SECRET, folders.RECOMMENDER_SECRETS.encode(secrets))
    rewrite_document(public, replace(read_document(public, RecommenderPublic), key=key))
    rewrite_document(folder / folders.PINNED_HELPER, theirs)
    pinned = replace(deployment.sum, keys=theirs.sum.keys)
    rewrite_document(
        folder / folders.DEPLOYMENT,
        replace(deployment, recommender_key=key, model_key=secrets.model_key, sum=pinned),
    )


def move_overlap(folder: Path, until: float, now: float) -> None:
    """An overlap that ends now takes the previous keys with it."""
    own = RecommenderFolder.read(folder)
    if not own.previous or own.previous.name == own.deployment.key_name:
        raise InputError("there are no previous keys; begin with `hushrec rotate recommender`")
    if until > now:
        _keep(folder, own.previous, until)
    else:
        erase_file(folder / folders.PREVIOUS)


def _keep(folder: Path, keys: AppKeys, until: float) -> None:
    replace_file(folder / folders.PREVIOUS, folders.APP_KEYS.encode(replace(keys, until=until)))
