"""The method: arrays in, arrays out. Nothing here opens a file or prints."""
