# A variation on another config: mappings merge, lists replace.
#   mlrun fit configs/extends.yaml
extends: breast_cancer.yaml
preprocessing:
  select: {name: anova, k: 10}   # chosen anew inside each fold
metrics: [pr, roc]
