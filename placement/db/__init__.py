"""Tables, connections and named SQL blocks."""
