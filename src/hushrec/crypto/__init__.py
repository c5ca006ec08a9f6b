"""Cryptographic building blocks. They know numbers, not ratings."""
