"""Batch inference over directories of recordings, into a resumable output directory."""

from ssed.inference.batch.api import infer
from ssed.inference.batch.runner import Summary

__all__ = ["Summary", "infer"]
