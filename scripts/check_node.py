"""Run the examples of docs/export.md, and compare Node's answer with the model's own. Needs npm."""

import json
import re
import subprocess
import tempfile
from contextlib import chdir
from pathlib import Path

import numpy as np
import pandas as pd

PAGE = Path(__file__).resolve().parents[1] / "docs" / "export.md"


def blocks(language: str) -> list[str]:
    return re.findall(rf"^```{language}\n(.*?)^```", PAGE.read_text("utf-8"), re.M | re.S)


def main() -> None:
    names: dict = {}
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        for code in blocks("python")[:2]:
            exec(code, names)
        Path("predict.mjs").write_text(blocks("js")[0], "utf-8")
        # The package's own script only fetches the libraries for CUDA.
        install = ["npm", "install", "--prefix", ".", "--ignore-scripts", "onnxruntime-node"]
        subprocess.run(install, check=True)
        answer = json.loads(subprocess.check_output(["node", "predict.mjs"]))

    model, rows = names["model"], pd.DataFrame(names["inputs"])
    rows["joined"] = pd.to_datetime(rows["joined"], unit="s")
    difference = abs(answer["probabilities"] - model.predict_proba(rows).ravel()).max()
    print(f"Node says {answer['label']}; the probabilities differ by at most {difference:.1e}.")
    np.testing.assert_array_equal(answer["label"], model.predict(rows))
    np.testing.assert_array_less(difference, 1e-4)


if __name__ == "__main__":
    main()
