# The exam closes, and all who still write hand in at once. Do pods sized for the start survive the end?
title: The burst when an exam closes
study: platform
seed: 1
replications: 3
data: {bank: {items: 300}}
strategies:
  hybrid: {first: {use: initiald, k: 4}, then: max_info, stop: {length: 24}}
arrivals: {use: burst, students: 5000, spread: 5min}
think_time: {use: lognormal, median: 55s, sigma: 0.6, student_sigma: 0.25}
platform:
  pools:
    app: {replicas: 4, workers: 16, cores: 2, price: 0.20}  # A pod's 16 workers share 2 cores.
    db: {workers: 16, worker_price: 0.05}
  routes:
    login:
      - {delay: 40ms}
      - {pool: app, service: {use: lognormal, median: 80ms, p95: 200ms}, calls: [{pool: db, service: 20ms}]}
    first_stage: [{pool: app, service: {use: lognormal, median: 40ms, p95: 100ms}}]
    save: [{pool: app, service: 3ms, calls: [{pool: db, service: 8ms}]}]
    next_item:
      - pool: app
        service: {use: lognormal, median: 20ms, p95: 50ms}
        calls: [{delay: 1ms}, {pool: db, service: 15ms, chance: 0.2}]  # A cache, and its misses.
    diagnosis:
      - {pool: app, service: {use: lognormal, median: 70ms, p95: 150ms}, calls: [{pool: db, service: 20ms}]}
  visit: {answer: [save]}
  closes: 28min
  timeout: 15s
  retry: {attempts: 3, backoff: 2s}
targets:
  latency_p95.diagnosis: {max: 15s}
  completion_rate: {min: 0.999}
keep: []
sweep:
  platform.pools.app.replicas: [4, 10]
