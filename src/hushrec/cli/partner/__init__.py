"""Commands for two companies."""
