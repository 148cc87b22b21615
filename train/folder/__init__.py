"""What a run keeps on disk: its checkpoints, its results and its lock."""
