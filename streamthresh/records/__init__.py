"""Other people's records as events. The daemon and the readers of files share this one step."""
