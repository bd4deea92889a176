# A final model learns from its members' out-of-fold predictions. `mlrun tune` tunes the members first.
#   mlrun fit configs/stacking.yaml
data:
  path: ../datasets/breast_cancer.csv
  target: diagnosis
model:
  name: stacking
  members: [logistic, knn, naive_bayes]
  final: logistic
