"""Modules that the commands in scripts/ share."""
