# The line detector (Bogfjellmo, NTNU 2021) at its published size and schedule, for a GPU.
OUTPUT_DIR: outputs/lines-resnet50
MODEL:
  NAME: lines
  WIDTH: 2.5
  LINES: {BACKBONE: resnet50, BIFPN: 0}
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
