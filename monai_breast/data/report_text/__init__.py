"""Concepts from the free text of a radiology report, in English, by rules."""
