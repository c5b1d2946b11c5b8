"""What `watch` shows of a fleet of streams."""
