# Several models on the same folds. Each gets the preprocessing that it needs.
#   mlrun fit configs/leaderboard.yaml
data:
  path: ../datasets/penguins.csv
  target: body_mass_g
model:
  - baseline
  - ridge
  - knn
  - {name: random_forest, params: {n_estimators: 100}}
  - lightgbm
