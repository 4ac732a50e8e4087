# Window length by the share of a window that events must cover (Bogfjellmo, NTNU 2021; best at 2.5 to 3 s and 0.25).
base: classic-resnet34
vary:
  INPUT.RECORD_LENGTH: {from: 8000, to: 80000, step: 8000} # 0.5 to 5 s at 16 kHz
  MODEL.THRESHOLD: {from: 0.05, to: 0.5, step: 0.05}
