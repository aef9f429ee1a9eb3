"""Making the fleet agree with a description. Each rule stays with the writer of its part."""
