"""New weights from old: `smoothing` and `traps` change a matrix, and `edit` a whole model."""
