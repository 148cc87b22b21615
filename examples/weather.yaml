# Three hidden states: dry, damp and stormy. A matrix is [to][from], so each column sums to 1.
start: [1, 0, 0]
moves:
  day:
    - [0.7, 0.3, 1/3]
    - [0.2, 0.4, 1/3]
    - [0.1, 0.3, 1/3]
observations:
  ground: [dry, wet, wet]
  wind: [calm, calm, strong]
