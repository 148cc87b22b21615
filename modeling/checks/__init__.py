"""What must hold for an architecture before its scores mean anything."""
