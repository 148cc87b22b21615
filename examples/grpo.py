"""Rewards a chat model for right answers, with TRL: python examples/grpo.py MODEL STEPS"""

import sys

from trl import GRPOConfig, GRPOTrainer

from statetrack.train import answer_reward, task_prompts

prompts = task_prompts("programs", lengths=[1, 2, 4], traces=300)
config = GRPOConfig("runs/grpo", max_steps=int(sys.argv[2]), mask_truncated_completions=True, bf16=False)
trainer = GRPOTrainer(sys.argv[1], reward_funcs=answer_reward, args=config, train_dataset=prompts)
trainer.train()
