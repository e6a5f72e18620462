"""Maximum-entropy distributions: supports, constraints and the fitted result."""
