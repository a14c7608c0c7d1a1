"""Intrusion detection."""
