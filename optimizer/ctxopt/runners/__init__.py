"""Runs one case of an agent under one selection."""
