# As marine-resnet18, with an Audio Spectrogram Transformer that starts from image weights. The published model is
# `ast-base` with `AST: {WEIGHTS: MIT/ast-finetuned-audioset-10-10-0.4593}`, and needs a GPU.
OUTPUT_DIR: outputs/marine-ast
MODEL:
  NAME: ast-tiny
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
  LR: 0.0002
  WEIGHT_DECAY: 0.01
  SCHEDULER: linear
  BATCH_SIZE: 16
  PATIENCE: 3
INFERENCE:
  HOPS_PER_WINDOW: 5
  THRESHOLD: null
  BATCH_SIZE: 16
