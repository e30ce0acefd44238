"""The version of this package, which setup.py also reads."""

__version__ = "0.3.0.dev0"
