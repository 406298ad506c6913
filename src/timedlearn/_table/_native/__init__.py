"""The extensions built from ext/table/, and their stubs."""
