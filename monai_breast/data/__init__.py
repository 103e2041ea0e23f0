"""Manifests, splits and images. Nothing here imports torch."""
