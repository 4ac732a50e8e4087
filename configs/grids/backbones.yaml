# Ten image classifiers under the classic recipe (Bogfjellmo, NTNU 2021).
base: classic-resnet34
vary:
  MODEL.NAME:
    [resnet34, resnet50, efficientnet-b0, efficientnet-b1, efficientnet-b2, efficientnet-b3, efficientnet-b4,
     efficientnet-b5, efficientnet-b6, efficientnet-b7]
