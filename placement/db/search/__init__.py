"""Finding the trees that could serve a request."""
