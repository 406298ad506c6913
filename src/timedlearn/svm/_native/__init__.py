"""The extensions built from ext/svm/, and their stubs."""
