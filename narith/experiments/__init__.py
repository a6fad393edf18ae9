"""Protocols that several notebooks share."""
