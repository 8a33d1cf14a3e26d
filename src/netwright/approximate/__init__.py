"""From a function to a Program. Knows nothing of layers."""
