"""Moved."""

from fastasc.data.dataset import sounds_of as sounds_of
