"""The config file: composed from the settings that each source owns."""
