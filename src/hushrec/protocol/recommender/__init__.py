"""The recommender's role, as message in, message out."""
