"""Measure what a call allocates."""

import tracemalloc


def peak_memory(call):
    """In bytes."""
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
