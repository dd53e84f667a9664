"""Reads stored points back."""
