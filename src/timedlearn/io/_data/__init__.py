"""Data files. `read` says how the modules fit; `write` is the way back."""
