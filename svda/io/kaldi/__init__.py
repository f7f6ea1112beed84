"""Kaldi's formats: tables, models and data directories."""
