"""Saved models: our own format, and LibOPF's."""
