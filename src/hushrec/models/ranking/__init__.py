"""Lists from plays and clicks: the `ranking` model."""
