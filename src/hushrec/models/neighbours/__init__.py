"""What the thesis's neighbour methods are built from."""
