# Every worker goes down in the middle of an exam. Whose test is cut short, and what does it cost?
title: An outage during an exam
study: platform
seed: 1
replications: 3
data:
  synthetic: {students: 1500, items: 200, concepts: 5, answers: 40}
population: {use: synthetic, students: 2000}
strategies:
  item_by_item: {first: {use: initiald, k: 4}, then: d_rule, stop: {length: 20}}
  four_stages: {first: {use: initiald, k: 5}, then: {use: multistage, k: 5}, stop: {length: 20}}
arrivals: {use: burst, students: 2000, spread: 5min}
think_time: {use: lognormal, median: 40s, sigma: 0.5, student_sigma: 0.2}
platform:
  workers: 8
  service:
    first_stage: {use: exponential, mean: 150ms}
    next_item: {use: exponential, mean: 60ms}
    diagnosis: 30ms
  timeout: 10s
  retry: {attempts: 20, backoff: 2s, max_backoff: 30s}
  patience: {use: lognormal, median: 2min, sigma: 0.5}
  time_limit: 30min
  outages: [{at: 7min, duration: 2min}]
keep: [sessions]
sweep:
  platform.outages.0.duration: [30, 120, 300]
