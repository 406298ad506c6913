"""The extensions built from ext/image/, and their stubs."""
