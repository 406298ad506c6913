"""The extensions built from ext/checks/, and their stubs."""
