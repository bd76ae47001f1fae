"""The program's version, for the layers that record it."""

VERSION = "0.2.0"
