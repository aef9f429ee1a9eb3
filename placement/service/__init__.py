"""One function for each transaction."""
