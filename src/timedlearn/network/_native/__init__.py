"""The extension built from ext/network/, and its stub."""
