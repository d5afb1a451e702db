# Does the default ICDM keep up with the GDM on every named dataset, with one set of defaults?
title: The default ICDM and its rivals on four datasets
study: diagnosis
seed: 1
replications: 5
data: {dataset: fraction}
diagnosers:
  icdm: icdm
  gdm: gdm
  mirt: mirt
  item_mean: item_mean
sweep:
  data.dataset: [fraction, timss2003, ecpe, timss2011]
