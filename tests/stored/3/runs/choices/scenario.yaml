format: 1
study: platform
seed: 1
replications: 10
data:
  attempts: first
  scaling: 1.0
  bank: {items: 20, concepts: 1}
whole_records: true
p_n: 0.2
stratify: false
model: {use: gdm, correlated: true, slope_prior: 1.0, intercept_prior: 3.0, estimator: map,
  predict: posterior, covariates_in_score: true}
metrics: [cost, peak_load]
keep: []
show_ids: false
strategies:
  cat:
    then: {use: d_rule, prior: true}
    stop: {use: length, length: 3}
targets:
  latency_p95: {max: 2.0, risk: 0.3}
plan:
  parameter: platform.pools.app.replicas
  between: [2.0, 30.0]
  tolerance: 0.01
  replications: 10
  choices:
    platform.pools.db.replicas: [1, 2]
    platform.pools.db.workers: [1, 2]
arrivals:
  use: sum
  of:
  - {use: burst, students: 200, at: 0.0, spread: 20.0}
think_time: {use: constant, value: 10.0}
platform:
  pools:
    app: {workers: 1, replicas: 7, balance: round_robin, price: 2.0}
    db: {workers: 2, replicas: 1, balance: round_robin, price: 5.0}
  routes:
    next_item:
    - pool: app
      service: {use: exponential, mean: 0.2}
      calls:
      - pool: db
        service: {use: constant, value: 0.06}
    diagnosis:
    - pool: app
      service: {use: constant, value: 0.05}
  cancel: queued
warm_up: 0.0
window: 60.0
uncertain:
  arrivals.0.students: [150.0, 220.0]
  platform.routes.next_item.0.service.mean: [0.15, 0.25]
sweep: {}
