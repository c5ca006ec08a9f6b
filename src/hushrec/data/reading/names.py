"""What people call their columns. In each list, an earlier name wins over a later one."""

# ruff: noqa: SIM905
import re
from collections.abc import Collection


def _ids(nouns: str) -> list[str]:
    ends = ("id", "idx", "key", "uuid", "no", "number", "code", "")
    return [noun + end for end in ends for noun in nouns.split()]


def _named(nouns: str) -> list[str]:
    return [noun + end for noun in nouns.split() for end in ("title", "name")]


_PEOPLE = "user customer member listener reviewer rater viewer visitor person client account reader"
_MORE_PEOPLE = "cust buyer shopper subscriber player student learner patron guest profile"
_THINGS = "item movie film product track song book game video article anime business album artist"
_MORE_THINGS = "recipe course show podcast restaurant hotel venue beer wine joke listing"

USER = [*_ids(_PEOPLE), "uid", *_named(_PEOPLE), *_ids(_MORE_PEOPLE), *_named(_MORE_PEOPLE)]
EMAIL = ["email", "emailaddress", "mail"]
# These stand for a person only where nothing better does.
STAND_INS = [*EMAIL, *_ids("session cookie")]
ITEM_ID = [*_ids(_THINGS), *"iid parentasin asin isbn isbn13 sku stockcode ean gtin upc".split()]
ITEM_ID += ["const", "tconst", "imdbid", *_ids(_MORE_THINGS)]
ITEM_TITLE = ["title", *_named(_THINGS), *_named(_MORE_THINGS)]
TITLE = [*ITEM_TITLE, "name", "label"]
YEAR = "year releaseyear startyear originalpublicationyear yearpublished".split()
MAKER = "artist artistname albumartistname author authors".split()

RATING = "rating ratings userrating yourrating myrating bookrating stars starrating score".split()
RATING += "myscore yourscore overall grade vote rate liked value".split()
QUANTITY = "quantity qty units purchases".split()
COUNT = "plays playcount playcounts count counts listens listencount views viewcount".split()
COUNT += ["clicks", *QUANTITY, *"streams scrobbles interactions frequency numplays".split()]
COUNT += "timesplayed weight".split()
# Numbers that often stand beside a user and an item, and say nothing of liking.
NOT_A_VALUE = re.compile(
    r".*(price|cost|amount|revenue|year|zip|code|id|category|type)|age|position|runtime.*|hour"
)

TIME = "timestamp unixreviewtime datetime updatedat ratedat daterated playedat createdat".split()
TIME += "eventtime reviewtime ts date time when".split()
NOT_A_TIME = re.compile(r"birth|dob|release|publi|signup|regist|joined|expir")
EVENT = "eventtype event eventname action actiontype behavior behaviour behaviortype".split()
EVENT += "behaviourtype interaction interactiontype activity transactiontype".split()

LISTS = "tags genres genre categories listedin keywords topics labels authors artists".split()
TAGS = [*LISTS, *"tag category subcategory class department brand vendor author artist".split()]
ADDED = "added addedat dateadded addedon createdat created publishedat listedat".split()
VECTOR = "vector vectors embedding embeddings".split()

# What pandas, R and databases write in front of the data.
INDEX = re.compile(r"|unnamed\d+|index|indexlevel\d+|level0|row|rowid|rownames|id")
KNOWN = frozenset(["id", "description", *USER, *EMAIL, *ITEM_ID, *TITLE, *RATING, *COUNT, *TIME])
KNOWN |= {*ADDED, *LISTS, "category", "eventtype"}

# Ids of something other than the person or the item.
_RECORDS = frozenset(
    "order invoice transaction session event review rating row line record log basket cart "
    "category store shop seller brand genre tag request interaction device country".split()
)
_TYPE = r":(token|float|int|integer|long|double|str|string|text|date|datetime|bool)(_seq|\d+)?$"
_BRIEF = frozenset("ms msec millis milliseconds s sec secs seconds".split())
_LONG = frozenset("min mins minutes hr hrs hours".split())
_SPENT = re.compile(
    r"duration|dwell|(play|watch|listen|view|read)(ing)?time|time(spent|played|watched|listened)"
)
_USE = re.compile(r"(?<!re)view|play|listen|click|purchase|order|visit|watch|stream")


def plain(name: str) -> str:
    """A name without case, punctuation, a type or a unit: "User_ID:token" is "userid"."""
    return re.sub(rf"(?i)(?<=\w)(\s*\([^()]*\)$|{_TYPE})|[\W_]", "", name.strip()).casefold()


def words(name: str) -> list[str]:
    """The words of "msPlayed", "ms_played" and "MS played" alike."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", re.sub(_TYPE, "", name))
    return re.findall(r"[^\W_]+", spaced.casefold())


def endings(name: str) -> list[str]:
    """What is left of "Lineitem sku" or "orders.user_id" without its first words."""
    parts = words(name)[-4:]
    return ["".join(parts[at:]) for at in range(1, len(parts))]


def is_id(name: str) -> bool:
    """Whether the name has the form <thing>_id."""
    parts = words(name)
    return len(parts) > 1 and parts[-1] in ("id", "uuid", "code", "key", "sku")


def is_id_of_a_party(name: str) -> bool:
    return is_id(name) and words(name)[-2] not in _RECORDS


def has_word(name: str, among: Collection[str]) -> bool:
    return plain(name) in among or any(word in among for word in words(name))


def is_count(name: str) -> bool:
    return plain(name) in COUNT or has_word(name, [*QUANTITY, "count", "cnt", "plays", "listens"])


def is_count_of_uses(name: str) -> bool:
    """Such as "order_qty" or "click_count", but not "helpful_count"."""
    return has_word(name, QUANTITY) or (is_count(name) and bool(_USE.search(plain(name))))


def is_duration(name: str) -> bool:
    """Time spent on an item, as opposed to the item's own length."""
    if has_word(name, ["runtime", "length", "timestamp"]) or NOT_A_VALUE.fullmatch(plain(name)):
        return False
    spent = any(_SPENT.match(each) for each in (plain(name), *endings(name)))
    return spent or has_word(name, _LONG | _BRIEF - {"s"})


def is_brief(name: str) -> bool | None:
    """Whether a duration is in seconds or less; None if its name has no unit."""
    return has_word(name, _BRIEF) if has_word(name, _BRIEF | _LONG) else None
