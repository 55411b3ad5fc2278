"""Assigns each exported image to train, val or test, and stores the assignment."""

import sqlite3

from backend.export.contents import Contents, Options
from backend.store.database import Store
from backend.store.splits import SplitShares
from ubt_core.data.splits import Side, assign_sides, sides_for_training
from ubt_core.errors import UserError

SIDE_NAMES: dict[Side, str] = {"val": "validation", "test": "test"}


def chosen_shares(store: Store, options: Options) -> SplitShares:
    last = store.get(SplitShares)
    shares = SplitShares(
        val=last.val if options.val is None else options.val,
        test=last.test if options.test is None else options.test,
    )
    if not shares.val + shares.test < 1:
        raise UserError(
            f"Validation ({shares.val:g}) and test ({shares.test:g}) leave nothing to train on. "
            "Give shares that add up to less than 1, as in --val 0.2 --test 0.1."
        )
    return shares


def split(store: Store, contents: Contents, shares: SplitShares, resplit: bool) -> None:
    imported, drawn = store.splits.imported(), {} if resplit else store.splits.drawn()
    given = set(imported.values())
    frees_training = resplit and "val" not in given
    if frees_training or given == {"train"}:  # a lone train.json is no split
        imported = {digest: side for digest, side in imported.items() if side != "train"}
    reviewed = {x.image: x.classes for x in contents.entries if not x.model_labelled}
    sides = assign_sides(reviewed, {"val": shares.val, "test": shares.test}, drawn, imported)
    try:
        with store.transaction():
            store.splits.keep_drawn(drawn | {x: sides[x] for x in sides.keys() - imported.keys()})
            store.put(shares)
            if frees_training:
                store.splits.forget_imported_training()
    except sqlite3.OperationalError as error:  # the labels must get off a full disk
        contents.warnings.append(
            f"This split was not recorded ({error}), so later ones may differ."
        )
    unreviewed = [entry.image for entry in contents.entries if entry.model_labelled]
    sides |= sides_for_training(unreviewed, list(reviewed), sides)
    for entry in contents.entries:
        earlier = imported.get(entry.image.digest, drawn.get(entry.image.digest, "train"))
        is_barred = entry.model_labelled and earlier != "train"
        entry.side = "neither" if is_barred else sides[entry.image.digest]
    _warn(contents, shares, has_earlier=bool(drawn or imported) and not resplit)


def _warn(contents: Contents, shares: SplitShares, has_earlier: bool) -> None:
    cause = (
        "Images keep the split of earlier exports, unless you export with --resplit."
        if has_earlier
        else "The images are too few or too alike to split."
    )
    for side, share in zip(SIDE_NAMES, (shares.val, shares.test), strict=True):
        if share and not contents.on(side):
            contents.warnings.append(f"The {SIDE_NAMES[side]} set is empty. {cause}")
    validated = {number for entry in contents.on("val") for number in entry.classes}
    missing = [name for number, name in contents.classes.items() if number not in validated]
    if missing and contents.on("val"):
        contents.warnings.append(f"The validation set has no box of {', '.join(missing)}. {cause}")
