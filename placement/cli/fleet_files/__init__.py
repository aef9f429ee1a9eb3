"""`placement export` and `placement apply`, and the YAML files that they share."""
