"""The program's version, for the layers that record it."""

VERSION = "0.1.0"
