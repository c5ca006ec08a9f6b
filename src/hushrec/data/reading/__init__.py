"""Reading ratings, events, a catalogue, or one person's own export.

Every reader opens its source as a `Table` of cells, finds the columns, and then reads those.
"""

from hushrec.data.reading.catalogue import read_catalogue
from hushrec.data.reading.export import read_export, read_profile
from hushrec.data.reading.ratings import read_events, read_ratings, read_split

__all__ = [
    "read_catalogue",
    "read_events",
    "read_export",
    "read_profile",
    "read_ratings",
    "read_split",
]
