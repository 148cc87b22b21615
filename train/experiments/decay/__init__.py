"""A study that trains nothing, and follows exact and approximate trackers at each precision."""
