"""Using a finished experiment on new audio: pack it, then verify, enrol and identify."""
