"""Reading and writing files, and the formats of what is stored."""
