"""Every feature beside its peers, with one thread each. `make bench` runs them."""
