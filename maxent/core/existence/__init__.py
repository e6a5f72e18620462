"""Whether a finite β exists, and what stands in its way if not."""
