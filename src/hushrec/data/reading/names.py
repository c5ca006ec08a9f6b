"""What people call their columns. In each list, an earlier name wins over a later one."""

# ruff: noqa: SIM905
import re


def _ids(nouns: str) -> list[str]:
    return [
        noun + end for end in ("id", "idx", "key", "no", "number", "") for noun in nouns.split()
    ]


def _named(nouns: str) -> list[str]:
    return [noun + end for noun in nouns.split() for end in ("title", "name")]


_PEOPLE = "user customer member listener reviewer rater viewer visitor person client account reader"
_THINGS = "item movie film product track song book game video article anime business album artist"

RATING = "rating ratings userrating yourrating myrating bookrating stars starrating score".split()
RATING += "overall grade vote rate liked value".split()
COUNT = "plays playcount playcounts count counts listens listencount views viewcount".split()
COUNT += "clicks purchases quantity streams scrobbles interactions frequency numplays".split()
COUNT += "timesplayed weight".split()
# Numbers that often stand beside a user and an item, and say nothing of liking.
NOT_A_VALUE = re.compile(r".*(price|cost|amount|revenue|year|zip|zipcode|postcode|id)|age|position")
ITEM_ID = [*_ids(_THINGS), "iid", "parentasin", "asin", "isbn", "sku"]
TITLE = ["title", *_named(_THINGS), "name", "label"]
LISTS = "tags genres genre categories listedin keywords topics labels authors artists".split()
TAGS = [*LISTS, *"tag category subcategory class department brand vendor author artist".split()]
ADDED = "added addedat dateadded addedon createdat created publishedat listedat".split()
VECTOR = "vector vectors embedding embeddings".split()

NAMES = {
    "user": [*_ids(_PEOPLE), "uid", "custid", *_named(_PEOPLE)],
    "item": [*ITEM_ID, "title", *_named(_THINGS)],
    "value": RATING + COUNT,
    "time": (
        "timestamp unixreviewtime datetime updatedat ratedat daterated playedat createdat "
        "eventtime reviewtime ts date time when"
    ).split(),
}
# What pandas, R and databases write in front of the data.
INDEX = re.compile(r"|unnamed\d+|index|indexlevel\d+|level0|row|rowid|rownames|id")
KNOWN = frozenset(["id", "tags", "added", *TITLE]).union(*NAMES.values())


def plain(name: str) -> str:
    """A name without case, punctuation or a unit in brackets: "User_ID" is "userid"."""
    return re.sub(r"(?<=\w)\s*\([^()]*\)$|[\W_]", "", name.strip()).casefold()
