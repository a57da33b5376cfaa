"""Firmware: a model as a service, in a new disk image, in a copy of the user's image, or as just the files."""
