"""What users get back: a network with its certificate."""
