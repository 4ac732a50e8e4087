# The intensity of the noise that is added in training (Bogfjellmo, NTNU 2021; best at 0.35).
base: classic-resnet34
vary:
  INPUT.TRANSFORM.RAND_GAUSS.INTENSITY: {from: 0.05, to: 2, count: 40}
