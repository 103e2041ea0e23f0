"""Metrics, thresholds and intervals. Nothing here imports torch."""
