# How long should the vectors of the paper's ICDM be?
title: The length of a node's vector on Fraction, as in the ICDM paper's Figure 9(c)
study: diagnosis
seed: 1
replications: 3
data: {dataset: fraction}
whole_records: false  # The paper holds out a fifth of every student's answers.
metrics: [accuracy, doa, log_loss]
diagnosers:
  paper_glif: {use: icdm, variant: paper}
sweep:
  diagnosers.paper_glif.dimensions: [16, 32, 64, 128]
