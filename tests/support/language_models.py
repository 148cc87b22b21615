"""Tiny stock models, and a tokenizer that can chat."""

from transformers import AutoConfig, AutoModelForCausalLM

from statetrack.dataset_scripts import build_tokenizer


def chat_tokenizer(opening=""):
    tokenizer = build_tokenizer()
    turns = "{% for m in messages %}[{{ m.role }}]{{ m.content }}{% endfor %}"
    tokenizer.chat_template = turns + "{% if add_generation_prompt %}[assistant]" + opening + "{% endif %}"
    return tokenizer


def tiny_llama(**settings):
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    config = AutoConfig.for_model("llama", vocab_size=len(build_tokenizer()), **sizes | settings)
    return AutoModelForCausalLM.from_config(config)
