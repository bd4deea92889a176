# Regression by least squares.
#   mlrun fit configs/diabetes.yaml
#   mlrun diagnose
data:
  path: ../datasets/diabetes.csv
  target: progression
  types: {sex: categorical}   # written as 1 and 2
model: linear
cv:
  repeats: 3                  # few rows, so draw the folds three times
metrics: [rmse, mae, r2]
