"""What the Slicer modules share. Slicer imports this at start-up, so it imports nothing itself."""

VERSION = "0.2.0"
