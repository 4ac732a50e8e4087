"""Conversion of frame scores to events."""
