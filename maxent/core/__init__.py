"""The convex problem under every model: its losses, penalties, solvers and final check."""
