# The classic sliding window with EfficientNetV2, images that grow during training, and phase and cepstral channels.
OUTPUT_DIR: outputs/efficientnetv2
MODEL:
  NAME: tf_efficientnetv2_b0
INPUT:
  TRANSFORM:
    SPECTROGRAM: {CHANNELS: [log, phase, cepstral]}
    RAND_GAUSS: {ACTIVE: true}
    RESIZE: {ACTIVE: true}
TRAINER:
  OPTIMIZER: adamw
  SCHEDULER: linear
