"""Reading and checking the settings that users write."""
