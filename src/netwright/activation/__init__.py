"""What an activation can do: its base points, and the analysis of universality."""
