"""The fused kernel that runs every network."""
