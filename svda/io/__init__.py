"""Files. Each kind of input is read, and checked, in one place."""
