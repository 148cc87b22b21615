"""What a mixer need not know of a batch: the cache, padding, packing and labels."""
