# The marine clip classifier (Moan, NTNU 2022) with ResNet18. A clip takes every label that it touches. If recordings
# without labels were listened to and hold nothing, add `LABELS: {UNLABELLED: background}`.
OUTPUT_DIR: outputs/marine-resnet18
MODEL:
  NAME: resnet18
  THRESHOLD: 0
INPUT:
  BALANCE: 1
  VAL_FRACTION: 0.2
  CLIPS: {ACTIVE: true}
  TRANSFORM:
    SPECTROGRAM: {ACTIVE: false}
    MEL: {ACTIVE: true}
    RAND_WARP: {ACTIVE: true}
    RAND_MASK: {ACTIVE: true}
TRAINER:
  EPOCHS: 10
  OPTIMIZER: adamw
  LR: 0.001
  WEIGHT_DECAY: 0.01
  SCHEDULER: linear
  BATCH_SIZE: 16
  PATIENCE: 3
INFERENCE:
  HOPS_PER_WINDOW: 5
  THRESHOLD: null
  BATCH_SIZE: 16
