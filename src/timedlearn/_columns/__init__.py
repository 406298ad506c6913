"""What a table's columns are, and their encodings, for arrays and for frames of any library."""
