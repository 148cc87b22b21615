"""The probe: what can an architecture track? It climbs a ladder of tasks, and gives a verdict on each."""
