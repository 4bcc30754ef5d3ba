"""The files that the command reads and writes, besides models."""

import neurun


class FileError(neurun.Error):
    """An input, label or result file cannot be used."""
