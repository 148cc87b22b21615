import hashlib
import json

import pyarrow.parquet


def row_checksums(folder):
    """Of each config's columns, types and rows, whatever library wrote the Parquet."""
    checksums = {}
    for name, config in json.loads((folder / "corpus.json").read_text())["configs"].items():
        tables = {split: pyarrow.parquet.read_table(folder / name / f"{split}.parquet") for split in config["splits"]}
        content = [[split, list(map(str, table.schema.types)), table.to_pylist()] for split, table in tables.items()]
        checksums[name] = hashlib.sha256(json.dumps(content).encode()).hexdigest()
    return checksums
