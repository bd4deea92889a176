# Few flights arrive an hour late, and missing one costs more than a false alarm.
#   mlrun fit configs/imbalance.yaml
data:
  path: ../datasets/flights.csv
  target: hour_late
  features: [carrier, origin, distance, dep_delay]
split:
  time: scheduled
preprocessing:
  balance: smote     # training rows only; also weights, undersample, oversample, ensemble
model: logistic
calibrate: sigmoid   # balancing inflates the probabilities, and this puts them right
costs: {fp: 1, fn: 5}
threshold: cost      # the cheapest threshold, learned from out-of-fold predictions
metrics: [pr, cost, recall, precision]
