# As marine-ast, but first trained without labels:
#   ssed pretrain ssast --data RECORDINGS
#   ssed train ssast --data ANNOTATED MODEL.INIT outputs/ssast/pretrained
OUTPUT_DIR: outputs/ssast
MODEL:
  NAME: ast-tiny
  PRETRAINED: false
  THRESHOLD: 0
  AST: {STRIDE: [16, 16]}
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
  LR: 0.0005
  WEIGHT_DECAY: 0.01
  SCHEDULER: linear
  BATCH_SIZE: 16
  PATIENCE: 3
INFERENCE:
  HOPS_PER_WINDOW: 5
  THRESHOLD: null
  BATCH_SIZE: 16
