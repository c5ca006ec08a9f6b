"""Factor analysis of ratings: the default `factors`, and the thesis's EM."""
