"""Tuwen: self-hosted image-text search."""
