"""What the one Schema replaces, until its users have switched."""
