"""Reading many trees at once, in a number of statements that does not grow with them."""
