# From raw exports to a list of customers to call. The data is made up.
#   mlrun fit configs/churn.yaml
data:
  path: ../datasets/churn/renewals-2025-*.csv    # one export a month
  join:
    - {path: ../datasets/churn/customers.csv, key: customer_id}
  derive:
    avg_spend: total / months
    churned: status in ('Cancelled', 'Ported out')
  where: months >= 3                             # no trial contracts
  target: churned
  id: customer_id
  drop: [region]                                 # checked by the gate, but no feature
model: logistic
threshold: {top: 0.05}                           # there is time to call one in twenty
gates:
  roc: {min: 0.7, by: region}
