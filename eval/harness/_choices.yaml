# Whether the true value is the likeliest of those in play.
class: !function task.BlindTraces
test_split: test
doc_to_text: stem
target_delimiter: ""
metadata: {version: 2}
tag: statetrack_choices
output_type: multiple_choice
doc_to_choice: options
doc_to_target: true_option
process_results: !function rows.choice_scores
metric_list:
  - {metric: choice_accuracy_0, aggregation: mean, higher_is_better: true}
  - {metric: choice_accuracy_1, aggregation: mean, higher_is_better: true}
  - {metric: choice_accuracy_2, aggregation: mean, higher_is_better: true}
  - {metric: choice_accuracy_4, aggregation: mean, higher_is_better: true}
  - {metric: choice_accuracy_8, aggregation: mean, higher_is_better: true}
  - {metric: choice_accuracy_16, aggregation: mean, higher_is_better: true}
  - {metric: choice_accuracy_32, aggregation: mean, higher_is_better: true}
  - {metric: choice_accuracy_64, aggregation: mean, higher_is_better: true}
  - {metric: choice_accuracy_128, aggregation: mean, higher_is_better: true}
  - {metric: choice_accuracy_256, aggregation: mean, higher_is_better: true}
  - {metric: choice_accuracy_512, aggregation: mean, higher_is_better: true}
