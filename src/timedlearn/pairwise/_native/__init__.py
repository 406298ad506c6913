"""The extensions built from ext/pairwise/, and their stubs."""
