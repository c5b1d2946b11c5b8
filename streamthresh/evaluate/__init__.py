"""Judges thresholds against labels, and writes the report. Nothing here can change an update."""
