# Does adaptive testing keep its lead, and its error bars, when students break the model?
title: Students who differ from the model
study: cold_start
seed: 1
data:
  bank: {items: 200, concepts: 3}
  correlation: 0.5
k: [2, 5, 10, 20]
metrics: [rmse, bias, coverage, log_loss]
keep: []
strategies:
  random: {first: random}
  initiald: {first: initiald}
  d_rule: {then: d_rule}
sweep:
  population:
    - {use: synthetic, students: 2000}
    - {use: synthetic, students: 2000, shift: 1}
    - {use: synthetic, students: 2000, slope_error: 0.3, intercept_error: 0.5}
    - {use: synthetic, students: 2000, guess: 0.25, slip: 0.05}
    - {use: dina, students: 2000}
