"""What follows a fit of a classifier: errors, tests, intervals and diagnostics."""
