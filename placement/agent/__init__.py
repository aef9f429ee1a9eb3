"""The agent, which reports a host to the service over HTTP."""
