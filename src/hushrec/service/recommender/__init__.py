"""The recommender's server, and the client that its operator uses."""
