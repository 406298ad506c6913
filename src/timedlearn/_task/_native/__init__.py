"""The extensions built from ext/task/, and their stubs."""
