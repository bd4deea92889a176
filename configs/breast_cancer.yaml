# Two classes, with a short Bayesian search over the model's built-in space.
#   mlrun tune configs/breast_cancer.yaml
#   mlrun evaluate --metrics roc,pr
data:
  path: ../datasets/breast_cancer.csv
  target: diagnosis
  positive: malignant
model: logistic
search:
  trials: 20
metrics: [roc, pr, recall]   # the first chooses the winner
