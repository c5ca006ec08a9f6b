"""Playing a stream of timed events through the deployed roles, on a simulated clock."""
