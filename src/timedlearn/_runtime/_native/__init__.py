"""The extensions built from ext/common/, and their stubs."""
