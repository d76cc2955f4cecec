"""Say which device will be used and why, and check a GPU and cuML against the CPU."""

import importlib.util
import platform
from argparse import Namespace
from typing import Any

from gpu_ensembles import __version__
from gpu_ensembles.cli.arguments import gpu_index
from gpu_ensembles.cli.outcome import Outcome, show_stage

LIBRARIES = ("numpy", "numba", "scikit-learn", "pandas", "pyarrow")
CHECK_ROWS = 3000
CHECK_TREES = 8


def run(args: Namespace) -> Outcome:
    from gpu_ensembles.cli.cuml_check import check_cuml

    device = _check_device(args)
    lines, status, cuml = list(device.lines), device.status, None
    if args.device != "cpu" and importlib.util.find_spec("cuml") is not None:
        show_stage("Fitting a small forest and SVM with cuML")
        cuml = check_cuml(args.seed)
        status = max(status, int(cuml["status"] == "failed"))
        lines.append(f"cuML check {cuml['status'].replace('failed', 'FAILED')}: {cuml['reason']}.")
    if cuml is not None or device.summary["devices_agree"] is False:
        details = [f"System: {platform.platform()}", *lines, *(_cuml_details(cuml) if cuml else [])]
        lines += ["", "For a bug report, paste this block:", "```", *details, "```"]
    return Outcome(lines, device.summary | {"cuml": cuml}, status)


def _cuml_details(check: dict[str, Any]) -> list[str]:
    lines = [
        f"{name}: {fit['agreement']:.1%} of predictions agree ({fit['needed']:.0%} needed); "
        f"accuracy {fit['cuml']:.1%} with cuML, {fit['native']:.1%} native"
        for name, fit in check["fits"].items()
    ]
    return lines + (["Standard error:", *check["errors"]] if check["errors"] else [])


def _check_device(args: Namespace) -> Outcome:
    from gpu_ensembles.device.choice import GPU_WORTHWHILE_WORK, count_threads, why_no_gpu

    index = gpu_index(args.device)
    obstacle = "--device cpu asks for it" if args.device == "cpu" else why_no_gpu(index)
    summary: dict[str, Any] = {"versions": _versions(), "cpu_threads": count_threads(None)}
    lines = [
        ", ".join(f"{name} {version}" for name, version in summary["versions"].items()),
        f"CPU threads: {summary['cpu_threads']}",
    ]
    if obstacle is not None:
        # A GPU that is asked for by name is never replaced by the CPU.
        device = None if args.device.startswith("cuda") else "cpu"
        conclusion = "Device: cpu" if device else f"Device: {args.device} cannot be used"
        summary |= {"device": device, "reason": obstacle, "gpu": None, "devices_agree": None}
        return Outcome([*lines, f"{conclusion}, because {obstacle}."], summary, int(device is None))

    device, gpu = f"cuda:{index}", _describe_gpu(index)
    reason = "a test kernel compiles and runs on it"
    if args.device == "auto":
        reason += f"; jobs under {GPU_WORTHWHILE_WORK:,} rows x members stay on the CPU"
    show_stage("Fitting a small forest on both devices")
    difference = _compare_devices(device, args.seed)
    summary |= {"device": device, "reason": reason, "gpu": gpu, "devices_agree": not difference}
    lines += [
        f"GPU: {gpu}",
        f"Device: {device}, because {reason}.",
        f"Check FAILED: the GPU's {difference} differ from the CPU's. Use --device cpu."
        if difference
        else "Check passed: the GPU and the CPU grow the same forest and cast the same votes.",
    ]
    return Outcome(lines, summary, int(bool(difference)))


def _versions() -> dict[str, str]:
    from importlib import metadata

    versions = {"gpu-ensembles": __version__, "Python": platform.python_version()}
    versions |= {name: metadata.version(name) for name in LIBRARIES}
    # Most of these have a name for each CUDA version, and two of them at once is a common fault.
    for package in metadata.distributions():
        if (name := package.metadata["Name"] or "").startswith(
            ("cupy", "cuml", "cudf", "rmm", "treelite")
        ):
            versions[name] = package.version
    return versions


def _describe_gpu(index: int) -> str:
    import cupy

    about = cupy.cuda.runtime.getDeviceProperties(index)
    memory = about["totalGlobalMem"] / 2**30
    return f"{about['name'].decode()}, {memory:.0f} GiB, sm_{about['major']}{about['minor']}"


def _compare_devices(gpu: str, seed: int) -> str | None:
    """What differs between the devices' fits of one noisy table, or None."""
    import numpy as np

    from gpu_ensembles import SubsampledForestClassifier

    random = np.random.default_rng(seed)
    X = random.normal(size=(CHECK_ROWS, 8)).astype(np.float32)
    y = np.digitize(X[:, 0] + X[:, 1] * X[:, 2] + random.normal(size=CHECK_ROWS), [-1, 1])
    X[random.random(X.shape) < 0.02] = np.nan

    def results(device: str) -> dict[str, np.ndarray]:
        forest = SubsampledForestClassifier(
            CHECK_TREES, sampling_rate=1.0, oob_score=True, device=device, random_state=seed
        )
        trees: Any = forest.fit(X, y).model_.members
        return {
            "trees": trees.nodes,
            "out-of-bag votes": forest.oob_decision_function_,
            "predictions": forest.predict_proba(X),
        }

    on_cpu, on_gpu = results("cpu"), results(gpu)
    return next((name for name in on_cpu if on_cpu[name].tobytes() != on_gpu[name].tobytes()), None)
