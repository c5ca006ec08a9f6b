"""The HTTP client, the SQLite store and the TOML files that devices and servers share."""
