# How many answers does a new item need, and who should give them?
title: Pretesting new items
study: new_items
seed: 1
data:
  bank: {items: 300, concepts: 1}
population: {use: synthetic, students: 2000}
new_items: 20
k: [0, 10, 25, 50, 100, 200]
strategies:
  random: {then: max_info, stop: {length: 20}, pretest: {slots: 4, assign: random}}
  diverse: {then: max_info, stop: {length: 20}, pretest: {slots: 4, assign: initiald}}
  optimal: {then: max_info, stop: {length: 20}, pretest: {slots: 4, assign: d_optimal}}
