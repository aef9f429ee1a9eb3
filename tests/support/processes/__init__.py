"""Real servers and commands, and stand-ins for the machines and services around them."""
