# The single-pass model. Every setting that is not written here is derived from the data.
MODEL:
  NAME: single-pass
