"""HTTP, storage, clocks and pages around the roles of the servers."""
