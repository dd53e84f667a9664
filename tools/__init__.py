"""Writes the committed files that come from declarations: `make generate`."""
