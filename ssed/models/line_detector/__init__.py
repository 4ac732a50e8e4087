"""The line detector: a one-dimensional Single Shot Detector, which predicts every event as an interval."""
