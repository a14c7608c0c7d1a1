"""Reads what a run has found, without building its game or its strategies."""

from pathlib import Path

from double_oracle.record import Record
from double_oracle.store.manifest import Manifest


def read_record(folder: Path, manifest: Manifest, config: str = "") -> Record:
    record = Record(payoff_name=manifest.payoff_name, config=config, quick=manifest.quick)
    for name in manifest.epochs:
        record.append(manifest.open(folder, name, "epoch").value(trust=False))
    if manifest.verdict is not None:
        record.verdict = manifest.open(folder, manifest.verdict, "verdict").value(trust=False)
    return record
