"""What is particular to the heart."""
