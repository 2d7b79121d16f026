"""A script that starts a worker from this copy of the package, in any interpreter.

The folder above the package may be the trainer's site-packages, so it is not put on the path.
"""

import sys

if __name__ == "__main__":
    # This script's folder has modules with the simulators' own names.
    if not getattr(sys.flags, "safe_path", False):
        del sys.path[0]

    import importlib.util
    import runpy
    from pathlib import Path

    source = Path(__file__).parents[1] / "__init__.py"
    spec = importlib.util.spec_from_file_location("subgoal_sac", source)
    assert spec and spec.loader
    sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules[spec.name])
    runpy.run_module("subgoal_sac.envs.worker", run_name="__main__")
