"""Jobs, and the process that runs them for the panels."""
