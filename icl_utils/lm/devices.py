"""Pick a device, and say what to install if torch cannot use the GPU that is here."""

import re
import subprocess
from functools import cache

import torch

from icl_utils.lm import NoDevice
from icl_utils.lm.progress import announce

_ASK_DRIVER = ["nvidia-smi", "--query-gpu=name,driver_version,compute_cap", "--format=csv,noheader"]
_LEAST_DRIVER = {"cu126": 525, "cu130": 580}


def pick_device(device: str | None) -> torch.device:
    """By default the best one here. `gpu` is the same, but never the CPU."""
    present = {"cuda": torch.cuda.is_available(), "mps": torch.mps.is_available(), "cpu": True}
    name = str(device or "auto")
    best = next(kind for kind, found in present.items() if found)
    kind, _, index = (best if name in ("auto", "gpu") else name).partition(":")
    if (name, kind) == ("gpu", "cpu") or (kind == "cuda" and not present[kind]):
        cause = _unused_card() or "torch finds no GPU here. In a batch job, ask for one."
        raise NoDevice(f"{cause} To run on the CPU all the same, add `-p device cpu`.")
    count = torch.cuda.device_count() if kind == "cuda" else 1
    if not present.get(kind) or not (index or "0").isdigit() or int(index or 0) >= count:
        found = [f"cuda:{i}" for i in range(torch.cuda.device_count() * present["cuda"])]
        found += [kind for kind in ("mps", "cpu") if present[kind]]
        raise NoDevice(f"There is no device {device!r} here. Use one of: {', '.join(found)}.")
    if kind == "cuda":
        _check_card(int(index or 0))
    elif (name, kind) == ("auto", "cpu"):
        _announce_unused_card()
    return torch.device(f"{kind}:{index}" if index else kind)


def _check_card(index: int) -> None:
    """torch only warns of a card that it was not built for, and then fails in the first kernel."""
    major, minor = torch.cuda.get_device_capability(index)
    card, built = 10 * major + minor, " ".join(torch.cuda.get_arch_list())
    # Machine code runs on later cards of its generation, and PTX (`compute`) on any later card.
    runs = [
        int(code) <= card and (form == "compute" or int(code) // 10 == major)
        for form, code in re.findall(r"(sm|compute)_(\d+)", built)
    ]
    if runs and not any(runs):  # ROCm names its cards otherwise
        raise NoDevice(
            f"torch {torch.__version__} has no code for the {torch.cuda.get_device_name(index)}. "
            f"Run `{_install(_build(card))}`, or add `-p device cpu`."
        )


def _unused_card() -> str:
    """Why torch does not see the card that NVIDIA's driver lists, if it lists one."""
    try:
        listed = subprocess.check_output(_ASK_DRIVER, text=True, timeout=30)
        name, version, capability = listed.splitlines()[0].rsplit(", ", 2)
        driver, card = int(version.split(".")[0]), int(capability.replace(".", ""))
    except (OSError, subprocess.SubprocessError, ValueError, IndexError):
        return ""
    cuda, build = torch.version.cuda, _build(card, driver)
    needed = _LEAST_DRIVER["cu130" if cuda and int(cuda.split(".")[0]) > 12 else "cu126"]
    if cuda and driver >= needed:
        return f"torch cannot use the {name}. Check CUDA_VISIBLE_DEVICES, and that the job has it."
    why = f"its CUDA {cuda} needs driver {needed}, not {version}" if cuda else "it has no CUDA"
    update = f"Update the driver to {_LEAST_DRIVER[build]}. " * (driver < _LEAST_DRIVER[build])
    cure = f"{update}Run `{_install(build)}`."
    return f"torch {torch.__version__} cannot use the {name}: {why}. {cure}"


@cache
def _announce_unused_card() -> None:
    if cause := _unused_card():
        announce(f"Running on the CPU. {cause}")


def _build(card: int, driver: int = _LEAST_DRIVER["cu130"]) -> str:
    """CUDA 13's builds start at compute capability 7.5, and CUDA 12.6's end before 10.0."""
    return "cu126" if card < 75 or (card < 100 and driver < _LEAST_DRIVER["cu130"]) else "cu130"


def _install(build: str) -> str:
    # Without the build in the version, pip would keep the torch that is installed.
    version = f"{torch.__version__.partition('+')[0]}+{build}"
    return f"pip install torch=={version} --index-url https://download.pytorch.org/whl/{build}"
