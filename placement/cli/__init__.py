"""The commands that talk to the service. They import the client only when they run."""
