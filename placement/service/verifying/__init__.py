"""Working out again all that the database stores twice, and mending what differs."""
