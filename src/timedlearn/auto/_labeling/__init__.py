"""Teach a table label by label."""
