"""What a claim is about: domains, targets, networks and programs. Trusted."""
