"""The extensions built from ext/opf/, and their stubs."""
