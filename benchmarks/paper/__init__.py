"""The protocol of the paper: `python -m benchmarks.paper DATA_FOLDER`. See docs/paper.md."""
