"""Pure search over trees that SQL has chosen."""
