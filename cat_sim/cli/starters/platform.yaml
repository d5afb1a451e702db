# Does the platform hold when everyone starts at once? `cat-sim plan` finds the least workers.
study: platform
seed: 1
replications: 5
data:
  $data
population: {use: synthetic, students: 1000}
strategies:
  hybrid: {first: {use: initiald, k: 4}, then: d_rule, stop: {length: 12}}
arrivals: {use: burst, students: 1000, at: 0, spread: 1min}
think_time: {use: lognormal, median: 45s, sigma: 0.6}
platform:
  workers: 8
  service:          # Put in your own platform's times.
    first_stage: {use: exponential, mean: 200ms}
    next_item: {use: exponential, mean: 50ms}
    diagnosis: 30ms
  timeout: 10s
  retry: {attempts: 3, backoff: 2s, jitter: true}
  patience: 2min
targets:
  latency_p95.first_stage: {max: 1s}
  completion_rate: {min: 0.99}
plan: {parameter: platform.workers, between: [1, 32]}
