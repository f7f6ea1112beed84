"""What the corpus preparers in local/ are built from."""
