"""Making the service agree with the host."""
