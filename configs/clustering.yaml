# No target: tabulate each number of clusters, and see how well the clusters match the species.
#   mlrun tune configs/clustering.yaml
task: clustering
data:
  path: ../datasets/penguins.csv
  features: [bill_length_mm, bill_depth_mm, flipper_length_mm, body_mass_g]
  label: species   # only scored against, never learned from
model:
  name: kmeans
  space:
    n_clusters: [2, 3, 4, 5, 6]
search:
  strategy: grid
