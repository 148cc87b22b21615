"""The built-in tasks, and the wrapper that makes a user's function a task."""
