# For CI: the exit status is 1 when a test score is out of bounds.
#   mlrun fit configs/gates.yaml
data:
  path: ../datasets/breast_cancer.csv
  target: diagnosis
  positive: malignant
model: logistic
gates:
  roc: {min: 0.95}
  recall: {min: 0.85}
