"""The checker. It trusts neither the approximation nor the lowering."""
