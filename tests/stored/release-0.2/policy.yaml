# A person is selected if their score, without fairness, is at least their group's cutoff.
# In a lottery, a share of those who score at least `from` is selected too, by a hash of the seed and their id.
policy: 1
model: ad8fbe94ac78c914a8ebf8032546f996323a503fd26cb64fc48f2b293ddc82a1
decision: Hire
seed: 0
budget: 50%
patterns:
- name: sex
  decision: Hire(V)
  groups: ['Sex(V, G)']
  measures:
    rd: [0.0, 0.0]
cutoffs:
- {group: f, people: 4, cutoff: 0.298}
- {group: m, people: 4, cutoff: 0.598}
base_cutoff: 0.45
without_fairness: {cutoff: 0.498}
