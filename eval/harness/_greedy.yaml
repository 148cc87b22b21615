# Whether the model, left to itself, says the true value.
class: !function task.BlindTraces
test_split: test
doc_to_text: prompt
target_delimiter: ""
metadata: {version: 2}
tag: statetrack
output_type: generate_until
doc_to_target: target
generation_kwargs: {until: ["\n"], do_sample: false, max_gen_toks: 12}
process_results: !function rows.greedy_scores
metric_list:
  - {metric: reveal_accuracy_0, aggregation: mean, higher_is_better: true}
  - {metric: reveal_accuracy_1, aggregation: mean, higher_is_better: true}
  - {metric: reveal_accuracy_2, aggregation: mean, higher_is_better: true}
  - {metric: reveal_accuracy_4, aggregation: mean, higher_is_better: true}
  - {metric: reveal_accuracy_8, aggregation: mean, higher_is_better: true}
  - {metric: reveal_accuracy_16, aggregation: mean, higher_is_better: true}
  - {metric: reveal_accuracy_32, aggregation: mean, higher_is_better: true}
  - {metric: reveal_accuracy_64, aggregation: mean, higher_is_better: true}
  - {metric: reveal_accuracy_128, aggregation: mean, higher_is_better: true}
  - {metric: reveal_accuracy_256, aggregation: mean, higher_is_better: true}
  - {metric: reveal_accuracy_512, aggregation: mean, higher_is_better: true}
