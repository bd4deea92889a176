# Score on aircraft that the model has never seen: no tail number is on both sides of the test split or a fold.
#   mlrun fit configs/groups.yaml
data:
  path: ../datasets/flights.csv
  target: arr_delay
  features: [carrier, origin, dest, distance, dep_delay]
split:
  group: tailnum
preprocessing:
  columns:
    dest: {encode: target}   # cross-fitted, by the same groups
model: ridge
metrics: [mae, rmse]
