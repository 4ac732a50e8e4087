# The classic sliding window, with a network that learns its own filters in place of a spectrogram.
OUTPUT_DIR: outputs/waveform
MODEL:
  NAME: waveform
INPUT:
  TRANSFORM:
    SPECTROGRAM: {ACTIVE: false}
    RAND_FLIP: {ACTIVE: true}
    RAND_GAUSS: {ACTIVE: true}
TRAINER:
  OPTIMIZER: adamw
  LR: 0.003
  SCHEDULER: linear
