"""Just enough of the Slicer application to run the real panels on slicer-core's real MRML."""
