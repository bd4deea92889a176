# Every combination of a model's parameters and a step. One neighbour query answers for all values of k.
#   mlrun tune configs/grid.yaml
data:
  path: ../datasets/breast_cancer.csv
  target: diagnosis
model:
  name: knn
  space:
    n_neighbors: [3, 5, 9, 15, 25]
    weights: [uniform, distance]
    preprocessing.scale: [standard, robust]
search:
  strategy: grid
  select: one_se   # the simplest candidate within one standard error of the best
