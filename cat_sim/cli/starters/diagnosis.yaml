# Which model diagnoses a new student best? `cat-sim list` shows what else can be named.
study: diagnosis
seed: 1
replications: 3
data:
  $data
p_n: 0.2            # The share of students that the models never see.
held_out: 0.2       # The share of each student's answers that is kept for scoring.
diagnosers:
  icdm: icdm
  gdm: gdm
  item_mean: item_mean
