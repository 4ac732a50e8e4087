# As lines-resnet50, with EfficientNet and six BiFPN layers.
OUTPUT_DIR: outputs/lines-efficientnet
MODEL:
  NAME: lines
  LINES: {BACKBONE: efficientnet-b0, BIFPN: 6}
INPUT:
  TRANSFORM:
    BANDS: {COUNT: 256}
TRAINER:
  EPOCHS: 20
  STEPS_PER_EPOCH: 500
  BATCH_SIZE: 7
  OPTIMIZER: sgd
  LR: 0.001
  WEIGHT_DECAY: 0.0005
  SCHEDULER: multistep
  LR_STEPS: [10, 15, 18]
  REFIT: false
