"""Records a user's script as marked text."""
