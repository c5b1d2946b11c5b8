"""Trains the splitter that `--method auto` uses, on made-up data alone."""
