"""The extensions built from ext/neighbors/, and their stubs."""
