"""Timings of the whole product, each beside the fastest alternative in the same run."""
