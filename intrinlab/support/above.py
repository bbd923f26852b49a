"""The only way up: what a low object offers, and a higher layer carries out."""

import pkgutil
from typing import Any

_SERVICES = {
    "list a function": "intrinlab.viz:source",
    "draw an instruction": "intrinlab.viz:lanes",
    "evaluate an instruction": "intrinlab.driver.evaluate:evaluate",
    "find a device": "intrinlab.runtime.gpu.devices:find_device",
}


def ask_above(service: str, *args: Any) -> Any:
    return pkgutil.resolve_name(_SERVICES[service])(*args)
