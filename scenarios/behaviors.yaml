# What are an InitialD start and an exposure cap worth when students slip, tire, guess or cheat?
title: Students who do not behave as the model assumes
study: cold_start
seed: 1
data: {bank: {items: 300}}
population: {use: synthetic, students: 20000}
think_time: {use: lognormal, median: 50s, sigma: 0.5, student_sigma: 0.3}
time_limit: 25min
cut: 0.5
metrics: [rmse, bias, classification_accuracy, false_pass, test_length, max_exposure]
keep: []
strategies:
  adaptive: {then: max_info, stop: {length: 20}}
  initiald_start: {first: {use: initiald, k: 4}, then: max_info, stop: {length: 20}}
  capped: {then: max_info, exposure: {max: 0.2}, stop: {length: 20}}
sweep:
  population.behaviors:
    - []
    - [{use: early_slips, items: 2, share: 0.3}]
    - [{use: fatigue, drop: 0.03, share: 0.3}]
    - [{use: rapid_guessing, after: 15min, chance: 0.25, share: 0.3}]
    - [{use: preknowledge, sources: 3, share: 0.1}]
