# Do the ICDM paper's results on new Fraction students come back, and what does being new cost?
title: New students on Fraction, beside the ICDM paper's Tables 3 and 6
study: diagnosis
seed: 1
replications: 5
data: {dataset: fraction}
whole_records: false  # The paper holds out a fifth of every student's answers.
diagnosers:
  icdm: icdm
  paper_glif: {use: icdm, variant: paper, interaction: glif}
  paper_ncdm: {use: icdm, variant: paper, interaction: ncdm}
  paper_mirt: {use: icdm, variant: paper, interaction: mirt}
  paper_kancd: {use: icdm, variant: paper, interaction: kancd}
  kancd_closest: {use: kancd, newcomers: closest}
  kancd_mean: {use: kancd, newcomers: mean}
  imcgae_glif: {use: imcgae, interaction: glif}
  imcgae_ncdm: {use: imcgae, interaction: ncdm}
  imcgae_mirt: {use: imcgae, interaction: mirt}
  gdm: {use: gdm, learned_priors: false}  # Fixed priors, like those of the baselines.
  mirt: mirt
  item_mean: item_mean
  random: random
retrained: [icdm, paper_glif, paper_ncdm, paper_mirt, kancd_closest]
k: [0, 1, 2, 3, 5, 8, 12, 16]
published:
  source: "Inductive Cognitive Diagnosis for Fast Student Learning in Web-Based Online Intelligent Education Systems, Tables 3 and 6"
  values:
    - {name: paper_glif, metric: accuracy, value: 0.7188}
    - {name: paper_glif, metric: doa, value: 0.7140}
    - {name: paper_glif_retrained, metric: accuracy, value: 0.8352}
    - {name: paper_glif_retrained, metric: doa, value: 0.8127}
    - {name: paper_ncdm, metric: accuracy, value: 0.7193}
    - {name: paper_ncdm, metric: doa, value: 0.6662}
    - {name: paper_ncdm_retrained, metric: accuracy, value: 0.8346}
    - {name: paper_ncdm_retrained, metric: doa, value: 0.7086}
    - {name: paper_mirt, metric: accuracy, value: 0.7373}
    - {name: paper_mirt, metric: doa, value: 0.8220}
    - {name: paper_mirt_retrained, metric: accuracy, value: 0.8221}
    - {name: paper_mirt_retrained, metric: doa, value: 0.8819}
    - {name: paper_kancd, metric: accuracy, value: 0.7178}
    - {name: paper_kancd, metric: doa, value: 0.6724}
    - {name: kancd_closest, metric: accuracy, value: 0.7329}
    - {name: kancd_closest, metric: doa, value: 0.6145}
    - {name: kancd_closest_retrained, metric: accuracy, value: 0.8325}
    - {name: kancd_closest_retrained, metric: doa, value: 0.8058}
    - {name: kancd_mean, metric: accuracy, value: 0.6234}
    - {name: kancd_mean, metric: doa, value: 0.4882}
    - {name: imcgae_glif, metric: accuracy, value: 0.6130}
    - {name: imcgae_glif, metric: doa, value: 0.5128}
    - {name: imcgae_ncdm, metric: accuracy, value: 0.5988}
    - {name: imcgae_ncdm, metric: doa, value: 0.5133}
    - {name: imcgae_mirt, metric: accuracy, value: 0.6130}
    - {name: imcgae_mirt, metric: doa, value: 0.5128}
    - {name: random, metric: accuracy, value: 0.5083}
