"""A recommender that learns from ratings no server sees."""
