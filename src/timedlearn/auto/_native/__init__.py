"""The extensions built from ext/features/, and their stubs."""
