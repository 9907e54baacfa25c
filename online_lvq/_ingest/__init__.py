"""Payloads and tables in, readings out."""
