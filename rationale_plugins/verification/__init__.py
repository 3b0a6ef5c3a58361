"""Verification of claims against documents."""
