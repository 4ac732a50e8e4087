"""Reading and writing the label files of annotation tools, detectors and spreadsheets."""

from ssed.labels.entries import Entry, LabelFile, NotLabelsError
from ssed.labels.readers import LABEL_SUFFIXES, open_labels, read_labels

__all__ = ["LABEL_SUFFIXES", "Entry", "LabelFile", "NotLabelsError", "open_labels", "read_labels"]
