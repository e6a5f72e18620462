"""The error of a distribution, carried through from that of its targets."""
