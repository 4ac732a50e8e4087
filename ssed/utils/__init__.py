"""Utilities that are independent of detection."""
