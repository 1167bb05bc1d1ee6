"""Results as files. A new format is one module and one line in `files.FORMATS`."""
