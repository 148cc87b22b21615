"""The one engine of probes and studies.

A policy says which trials come next, a pool runs them, and a store keeps what they found. One rule turns that into
verdicts, and one report shows them. The policy of a study is in grid/, and that of a probe in ladder/.
"""
