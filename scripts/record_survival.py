"""Write tests/data/recorded_survival.json: what R's survival package makes of gputree's rates and leaves."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import pandas as pd

ROOT = Path(__file__).resolve().parents[1]
sys.path.append(str(ROOT / "tests"))

from survival_cases import SHOWN, cases, out_of_bag_rates  # noqa: E402


def ask_r(case, **columns):
    """`columns` are each row's rate, the rate that the baseline is to rest on, and its leaf."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        case.table.assign(**columns).to_csv(folder / "rows.csv", index=False)
        pd.DataFrame({"time": case.times}).to_csv(folder / "times.csv", index=False)
        subprocess.run(["Rscript", ROOT / "scripts" / "record_survival.R", folder], check=True)
        return {
            "curves": pd.read_csv(folder / "curves.csv")[SHOWN].to_numpy().tolist(),
            "concordance": pd.read_csv(folder / "concordance.csv").iloc[0, 0],
            # Every eighth event time of each leaf, counted back from its last.
            "bands": pd.read_csv(folder / "bands.csv")[::-1]
            .groupby("node")
            .nth(slice(None, None, 8))
            .to_dict("list"),
        }


def main():
    recorded = {}
    for name, case in cases().items():
        tree, bagged = case.tree(), case.bagged()
        rates = tree.predict(case.table)
        recorded[name] = {
            "tree": ask_r(case, rate=rates, training_rate=rates, node=tree.predict(case.table, "node")),
            "bagged": ask_r(
                case,
                rate=bagged.predict(case.table),
                training_rate=out_of_bag_rates(bagged, case.table),
                node=1,
            ),
        }
        del recorded[name]["bagged"]["bands"]
    lines = [f"{json.dumps(name)}: {json.dumps(results)}" for name, results in recorded.items()]
    (ROOT / "tests" / "data" / "recorded_survival.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
