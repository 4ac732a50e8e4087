# The line detector with a small backbone, for a CPU. Every setting that is not written here is derived from the data.
OUTPUT_DIR: outputs/lines
MODEL:
  NAME: lines
