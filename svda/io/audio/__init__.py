"""Audio: one file by its content, and the utterances that wav.scp and segments name."""
