"""Stock architectures: any causal LM of transformers, rebuilt small from its own class and the user's config.

sources.py reads the config, layers.py chooses a layer of each kind, sizes.py narrows them, and models.py builds it.
"""
