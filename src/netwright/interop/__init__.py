"""Files and other frameworks."""
