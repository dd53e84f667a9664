"""The daemon: its config, its rounds and its life as a process."""
