# Accuracy against the share of the annotated training audio that is used.
vary:
  INPUT.LABEL_FRACTION: [0.05, 0.1, 0.25, 0.5, 1]
  SEED: [0, 1, 2]
