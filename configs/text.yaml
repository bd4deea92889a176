# Free text: does an airport's name tell whether flights from New York go there?
#   mlrun fit configs/text.yaml
data:
  path: ../datasets/airports.csv
  target: served_from_nyc
  features: [name]
  types: {name: text}
model:
  - {name: naive_bayes, preprocessing: {text: counts}}
  - {name: logistic, preprocessing: {text: tfidf}}
metrics: [roc, pr]
