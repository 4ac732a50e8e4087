"""Value types: events, scores, intervals and playback time."""
