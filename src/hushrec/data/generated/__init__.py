"""Made-up data, for the demo and for benchmarks."""

from hushrec.data.generated.music import GENRES, long_tail_ratings, music_ratings
from hushrec.data.generated.shop import shop_events, shop_ratings

__all__ = ["GENRES", "long_tail_ratings", "music_ratings", "shop_events", "shop_ratings"]
