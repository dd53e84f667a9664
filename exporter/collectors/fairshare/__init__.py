"""Shares and limits, from the controller."""
