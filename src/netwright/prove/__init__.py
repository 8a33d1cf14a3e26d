"""The checker. Trusted: it believes no pass, and no witness."""
