"""The extensions built from ext/trees/, and their stubs."""
