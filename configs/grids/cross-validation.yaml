# Five folds by recording. For others, add `INPUT.GROUP_BY site`, `folder` or `day` to the command.
set:
  INPUT.FOLDS: 5
vary:
  INPUT.FOLD: {from: 1, to: 5, step: 1}
