"""Labelled clips, their folds and their taxonomy."""
