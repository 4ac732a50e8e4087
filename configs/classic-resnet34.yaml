# The classic sliding-window recipe (Bogfjellmo, NTNU 2021). It hears 210 to 4,200 Hz; for other animals, change
# INPUT.SAMPLE_FREQ and INPUT.RECORD_LENGTH.
OUTPUT_DIR: outputs/classic-resnet34
MODEL:
  NAME: resnet34
INPUT:
  TRANSFORM:
    RAND_GAUSS:
      ACTIVE: true
TRAINER:
  BATCH_SIZE: 128
  LR: 0.03
