"""The release number, in a file of its own so that packaging and `--version` read it without importing the rest."""

VERSION = "0.1.0"
