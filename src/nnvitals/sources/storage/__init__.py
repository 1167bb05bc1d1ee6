"""Bytes by range, from a disk, a zip archive or the hub. Nothing here knows of formats."""
