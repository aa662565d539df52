# A person is selected if their score, without fairness, is at least their group's cutoff.
# In a lottery, a share of those who score at least `from` is selected too, by a hash of the seed and their id.
policy: 1
model: 5c4a1019e08a64d1d9055e9336f215b913e4053162adf4973a655c6209fbdef1
decision: Grant
seed: 0
budget: 50%
patterns:
- name: sex
  decision: Grant(V)
  groups: ['Sex(V, G)']
  measures:
    rd: [0.0, 0.0]
cutoffs:
- {group: f, people: 4, cutoff: 0.298}
- {group: m, people: 4, cutoff: 0.702}
base_cutoff: 0.5
without_fairness: {cutoff: 0.5}
