"""Events in files: JSON Lines, tables, NumPy arrays and recordings of a topic."""
