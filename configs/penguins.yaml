# Three species from their measurements. mlrun infers the task, the split and the preprocessing.
#   mlrun fit configs/penguins.yaml
data:
  path: ../datasets/penguins.csv   # relative to this file
  target: species
model: logistic                    # leave it out for auto, which tries several models and combines them
