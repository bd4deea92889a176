# Train on earlier flights and score on later ones, in every fold and in the test.
#   mlrun fit configs/time.yaml
data:
  path: ../datasets/flights.csv
  target: arr_delay
  features: [carrier, origin, distance, dep_delay]
split:
  time: scheduled
  gap: 1d        # left out between the two sides of each split
cv:
  window: 120d   # a sliding training window; without it the window grows
model: ridge
metrics: [mae, rmse]
