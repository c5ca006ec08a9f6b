"""The thesis's neighbour protocols. The default path imports none of them."""
