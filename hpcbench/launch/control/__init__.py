"""A run's life: freeze it, queue what is owed, settle what has ended, and say where it stands."""
