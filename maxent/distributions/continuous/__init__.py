"""Supports that cannot be listed, as weighted rules over the same dual."""
