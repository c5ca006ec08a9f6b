"""What lets a learner serve a large, changing catalogue with traffic that does not grow with it."""
