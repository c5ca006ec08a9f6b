"""Ratings, scales and catalogues, and reading them from files."""
