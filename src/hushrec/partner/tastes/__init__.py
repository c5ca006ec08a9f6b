"""The default scheme: A releases a few noisy numbers for each customer."""
