"""Secure sums: each gets the total of the devices' vectors without showing a term."""
