"""What every summary shares: sampling designs, the delta method, tests and the result."""
