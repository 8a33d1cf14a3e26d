"""The public functions: each reads its arguments, and calls the passes."""
