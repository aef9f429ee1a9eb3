"""Generated inputs, and the brute forces that judge the answers to them."""
