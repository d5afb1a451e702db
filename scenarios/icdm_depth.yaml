# How far should a message travel in the graph of the paper's ICDM?
title: The number of hops on Fraction, as in the ICDM paper's Figure 9(b)
study: diagnosis
seed: 1
replications: 3
data: {dataset: fraction}
whole_records: false  # The paper holds out a fifth of every student's answers.
metrics: [accuracy, doa, log_loss]
diagnosers:
  paper_glif: {use: icdm, variant: paper}
sweep:
  diagnosers.paper_glif.depth: [1, 2, 3, 4]
