"""Plans, secure sums and budgets; the roles as message in, message out."""
